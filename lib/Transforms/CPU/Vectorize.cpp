#include "CPU/Lanes.h"
#include "CPU/LoopNest.h"
#include "Support/Structured.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_VECTORIZEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using Values = SmallVector<Value>;

/// Writes the loops of a nest. All extents are known, so the last piece of a loop gets code of its
/// own, with narrower vectors, and nothing is masked. A value that no lane differs in stays scalar.
class NestEmitter {
public:
  NestEmitter(linalg::LinalgOp op, const LoopNest &nest)
      : op(op), nest(nest), vectorLoop(nest.loops[nest.vectorLoop]), builder(op.getLoc(), op) {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()))
        buffers.try_emplace(operand, builder, operand);
  }

  void emit() {
    Piece all;
    for (const LoopNest::Loop &loop : nest.loops)
      all.extents.push_back(loop.extent);
    for (int64_t start : nest.starts)
      all.offsets.push_back(constant(start));
    emitFrom(0, all, {});
  }

private:
  /// A box of steps, and the value of each stream at its first.
  struct Piece {
    Shape extents;
    Values offsets;
  };

  /// One op for each number, ahead of all loops, leaves later passes less to visit.
  Value constant(int64_t value) {
    Value &known = constants[value];
    if (!known) {
      auto before = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op->getBlock());
      known = arith::ConstantIndexOp::create(before, value);
    }
    return known;
  }

  /// `held` are the outputs while they are in registers. Returns them as the piece leaves them.
  Values emitFrom(size_t level, const Piece &piece, Values held) {
    if (level == nest.firstInRegisters && held.empty()) {
      release(piece, emitFrom(level, piece, hold(piece)));
      return {};
    }
    if (level == nest.levels.size())
      return emitBody(piece, held);

    const auto [loop, step] = nest.levels[level];
    const int64_t rest = piece.extents[loop] % step, end = piece.extents[loop] - rest;
    if (end == step) {
      held = emitFrom(level + 1, partOf(piece, loop, constant(0), step), held);
    } else if (end > 0) {
      auto emitStep = [&](OpBuilder &, Location, Value counter, ValueRange carried) {
        scf::YieldOp::create(builder,
                             emitFrom(level + 1, partOf(piece, loop, counter, step), carried));
      };
      Value first = constant(0), last = constant(end);
      held = scf::ForOp::create(builder, first, last, constant(step), held, emitStep).getResults();
    }
    return rest > 0 ? emitFrom(level + 1, partOf(piece, loop, constant(end), rest), held) : held;
  }

  Piece partOf(Piece piece, size_t loop, Value first, int64_t extent) {
    piece.extents[loop] = extent;
    for (auto [offset, stride] : llvm::zip_equal(piece.offsets, nest.loops[loop].strides))
      if (stride != 0)
        offset = builder.createOrFold<arith::AddIOp>(
            offset, builder.createOrFold<arith::MulIOp>(first, constant(stride)));
    return piece;
  }

  int64_t lanesOf(const Piece &piece) const { return piece.extents[nest.vectorLoop]; }

  Value load(const Piece &piece, OpOperand &operand) {
    unsigned stream = operand.getOperandNumber();
    if (!buffers.contains(operand.get()))
      return operand.get();
    return buffers.at(operand.get())
        .load(piece.offsets[stream], vectorLoop.strides[stream], lanesOf(piece));
  }

  Value identity(unsigned output, int64_t lanes) {
    return asVector(builder, arith::ConstantOp::create(builder, identityOf(combinerOf(op, output))),
                    lanes);
  }

  Value combine(unsigned output, Value left, Value right) {
    return combineLike(builder, combinerOf(op, output), left, right);
  }

  Value shuffle(Value first, Value second, int64_t begin, int64_t end) {
    return vector::ShuffleOp::create(builder, first, second,
                                     llvm::to_vector(llvm::seq(begin, end)));
  }

  Values hold(const Piece &piece) {
    // Halving needs a power of two.
    const int64_t lanes =
        vectorLoop.reduces ? static_cast<int64_t>(llvm::PowerOf2Ceil(nest.lanes)) : lanesOf(piece);
    Values held;
    for (auto [number, output] : llvm::enumerate(op.getDpsInitsMutable()))
      if (nest.hasSubtotals)
        held.push_back(identity(number, lanes));
      else if (op.payloadUsesValueFromOperand(&output) ||
               nest.firstInRegisters < nest.levels.size())
        held.push_back(asVector(builder, load(piece, output), lanes));
      else
        held.emplace_back();
    return held;
  }

  void release(const Piece &piece, Values held) {
    for (auto [number, output, value] : llvm::enumerate(op.getDpsInitsMutable(), held)) {
      if (vectorLoop.reduces)
        for (int64_t half = countLanes(value) / 2; half > 0; half /= 2)
          value = combine(number, shuffle(value, value, 0, half),
                          shuffle(value, value, half, 2 * half));
      const int64_t lanes = countLanes(value);
      if (nest.hasSubtotals)
        value = combine(number, asVector(builder, load(piece, output), lanes), value);
      unsigned stream = output.getOperandNumber();
      buffers.at(output.get())
          .store(value, piece.offsets[stream], vectorLoop.strides[stream], lanes);
    }
  }

  Values emitBody(const Piece &piece, Values held) {
    const int64_t lanes = lanesOf(piece);
    IRMapping values;
    values.map(op.getRegionOutputArgs(), held);
    for (OpOperand *input : op.getDpsInputOperands())
      if (op.payloadUsesValueFromOperand(input))
        values.map(op.getMatchingBlockArgument(input), load(piece, *input));
    auto lookUp = [&](Value value) {
      return asVector(builder, values.lookupOrDefault(value), lanes);
    };

    Operation *yield = op.getBlock()->getTerminator();
    size_t stream = op->getNumOperands();
    for (Operation &step : op.getBlock()->without_terminator())
      if (isa<linalg::IndexOp>(step))
        values.map(step.getResult(0), countersOf(piece, stream++));
      else if (!nest.hasSubtotals || !llvm::is_contained(step.getUsers(), yield))
        widen(builder.clone(step, values), lanes);

    for (auto [number, value] : llvm::enumerate(held)) {
      if (!nest.hasSubtotals) {
        value = lookUp(yield->getOperand(number));
        continue;
      }
      Value term = lookUp(termOf(op, number));
      if (const int64_t wanted = countLanes(value); lanes < wanted)
        term = shuffle(term, identity(number, wanted - lanes), 0, wanted);
      value = combine(number, value, term);
    }
    return held;
  }

  Value countersOf(const Piece &piece, size_t stream) {
    if (vectorLoop.strides[stream] == 0)
      return piece.offsets[stream];
    Value steps = arith::ConstantOp::create(
        builder, DenseElementsAttr::get(VectorType::get(lanesOf(piece), builder.getIndexType()),
                                        ArrayRef(llvm::to_vector(llvm::seq(lanesOf(piece))))));
    return arith::AddIOp::create(builder, asVector(builder, piece.offsets[stream], lanesOf(piece)),
                                 steps);
  }

  /// Makes a scalar op that has been given a vector work on vectors.
  void widen(Operation *step, int64_t lanes) {
    if (llvm::none_of(step->getOperandTypes(), llvm::IsaPred<VectorType>))
      return;
    ImplicitLocOpBuilder before(step->getLoc(), step);
    for (OpOperand &operand : step->getOpOperands())
      operand.set(asVector(before, operand.get(), lanes));
    for (Value result : step->getResults())
      result.setType(VectorType::get(lanes, result.getType()));
  }

  linalg::LinalgOp op;
  const LoopNest &nest;
  const LoopNest::Loop &vectorLoop;
  ImplicitLocOpBuilder builder;
  /// For each operand that is not a scalar.
  DenseMap<Value, FlatBuffer> buffers;
  DenseMap<int64_t, Value> constants;
};

struct VectorizePass : impl::VectorizePassBase<VectorizePass> {
  void runOnOperation() override {
    getOperation().walk([](linalg::LinalgOp op) {
      if (op.hasPureBufferSemantics() && llvm::is_contained(op.getStaticLoopRanges(), 0))
        return op.erase();
      if (std::optional<LoopNest> nest = LoopNest::of(op)) {
        NestEmitter(op, *nest).emit();
        op.erase();
      }
    });
  }
};

} // namespace
} // namespace shardroute
