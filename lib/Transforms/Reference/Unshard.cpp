#include "Reference/UnshardBags.h"
#include "Reference/UnshardSorts.h"
#include "Support/FoldedAccess.h"

#include <mlir/Dialect/Utils/StructuredOpsUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_UNSHARDPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

struct ScalarWriter {
  explicit ScalarWriter(Operation *op) : builder(op->getLoc(), op) {}

  Value add(Value a, Value b) {
    if (isa<FloatType>(a.getType()))
      return arith::AddFOp::create(builder, a, b);
    if (a.getType().isInteger(1))
      return arith::OrIOp::create(builder, a, b);
    return arith::AddIOp::create(builder, a, b);
  }

  Value combine(CombinerKind combiner, Value old, Value update) {
    if (combiner == CombinerKind::Sum || combiner == CombinerKind::Set)
      return combiner == CombinerKind::Sum ? add(old, update) : update;
    using Kind = arith::AtomicRMWKind;
    const auto [largest, least] = isa<FloatType>(old.getType())
                                      ? std::pair(Kind::maximumf, Kind::minimumf)
                                  : old.getType().isInteger(1) ? std::pair(Kind::ori, Kind::andi)
                                                               : std::pair(Kind::maxs, Kind::mins);
    return arith::getReductionOp(combiner == CombinerKind::Max ? largest : least, builder,
                                 builder.getLoc(), old, update);
  }

  template <typename Conversion>
  Value convert(Value tensor, Type element) {
    Type type = withElements(tensor.getType(), element);
    return type == tensor.getType() ? tensor : Conversion::create(builder, type, tensor);
  }

  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  ImplicitLocOpBuilder builder;
};

/// Writes an index op as loops over the elements of its rows.
class LoopWriter : ScalarWriter {
public:
  LoopWriter(IndexOpInterface op, bool widenF32) : ScalarWriter(op), op(op), widenF32(widenF32) {}

  Value write() {
    Value table = op.getTable(), addends = op.getUpdates();
    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    if (!addends) {
      Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
      return forEachElement(type, zeros, [&](Value rows, ValueRange inRows, ValueRange inTable) {
        Value element = tensor::ExtractOp::create(builder, table, inTable);
        return tensor::InsertOp::create(builder, element, rows, inRows);
      });
    }
    const CombinerKind combiner = *op.getCombiner();
    Type element = type.getElementType();
    Type wide = combiner == CombinerKind::Sum ? summingType(element, widenF32) : element;
    Value terms = convert<arith::ExtFOp>(addends, wide);
    auto addOne = [&](Value sums, ValueRange inRows, ValueRange inTable) {
      Value sum = combine(combiner, tensor::ExtractOp::create(builder, sums, inTable),
                          tensor::ExtractOp::create(builder, terms, inRows));
      return tensor::InsertOp::create(builder, sum, sums, inTable);
    };
    return convert<arith::TruncFOp>(forEachElement(cast<RankedTensorType>(addends.getType()),
                                                   convert<arith::ExtFOp>(table, wide), addOne),
                                    element);
  }

private:
  /// Gives the next state, from the current one and an element's place in the rows and the table.
  using Step = function_ref<Value(Value state, ValueRange inRows, ValueRange inTable)>;

  Value forEachElement(RankedTensorType rows, Value initial, Step step) {
    SmallVector<Value> zeros(rows.getRank(), constant(0)), ones(rows.getRank(), constant(1));
    auto extents = llvm::map_to_vector(rows.getShape(), [&](int64_t n) { return constant(n); });
    // The callback's builder is `builder` itself, placed in the innermost loop.
    auto body = [&](OpBuilder &, Location, ValueRange inRows, ValueRange state) {
      return scf::ValueVector{stepIfAsked(inRows, state.front(), step)};
    };
    return scf::buildLoopNest(builder, op.getLoc(), zeros, extents, ones, initial, body).results[0];
  }

  Value stepIfAsked(ValueRange inRows, Value state, Step step) {
    using Predicate = arith::CmpIPredicate;
    const Span entries = op.getEntryDims();
    SmallVector<Value> inTable = inRows.take_front(op.getDim());
    Value asked = arith::ConstantIntOp::create(builder, 1, 1);
    for (Value index : op.getIndices()) {
      const ArrayRef<int64_t> shape = cast<ShapedType>(index.getType()).getShape();
      SmallVector<Value> inIndex = inRows.take_front(entries.end()).take_back(shape.size());
      for (auto [place, extent] : llvm::zip_equal(inIndex, shape))
        place = extent == 1 ? constant(0) : place;
      Value position = arith::IndexCastOp::create(
          builder, builder.getIndexType(), tensor::ExtractOp::create(builder, index, inIndex));
      Value extent = constant(op.getTable().getType().getDimSize(inTable.size())), row = position;
      if (op.getWrap())
        row = arith::SelectOp::create(
            builder, arith::CmpIOp::create(builder, Predicate::slt, position, constant(0)),
            arith::AddIOp::create(builder, position, extent), position);
      asked = arith::AndIOp::create(builder, asked,
                                    arith::CmpIOp::create(builder, Predicate::ult, row, extent));
      if (IntegerAttr ignore = op.getIgnoreAttr())
        asked = arith::AndIOp::create(
            builder, asked,
            arith::CmpIOp::create(builder, Predicate::ne, position, constant(ignore.getInt())));
      inTable.push_back(row);
    }
    llvm::append_range(inTable,
                       inRows.drop_front(op.isPerElement() ? op.getDim() + 1 : entries.end()));
    auto onAsked = [&](OpBuilder &, Location) {
      scf::YieldOp::create(builder, step(state, inRows, inTable));
    };
    auto otherwise = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, state); };
    return scf::IfOp::create(builder, asked, onAsked, otherwise).getResult(0);
  }

  IndexOpInterface op;
  bool widenF32;
};

/// Adds to each element but the first of its line the one before it, which has its sum already.
Value writeAsLoops(CumsumOp op) {
  ScalarWriter write(op);
  ImplicitLocOpBuilder &builder = write.builder;
  const RankedTensorType type = op.getType();
  const int64_t dim = op.getDim();
  SmallVector<Value> firsts(type.getRank(), write.constant(0)),
      ones(type.getRank(), write.constant(1));
  auto extents = llvm::map_to_vector(type.getShape(), [&](int64_t n) { return write.constant(n); });
  firsts[dim] = ones[dim];
  auto body = [&](OpBuilder &, Location, ValueRange counters, ValueRange sums) {
    SmallVector<Value> here = counters, before = counters;
    before[dim] = arith::SubIOp::create(builder, here[dim], ones[dim]);
    if (op.getReverse())
      for (Value *position : {&here[dim], &before[dim]})
        *position =
            arith::SubIOp::create(builder, write.constant(type.getDimSize(dim) - 1), *position);
    Value earlier = tensor::ExtractOp::create(builder, sums[0], before);
    Value sum = write.add(earlier, tensor::ExtractOp::create(builder, sums[0], here));
    return scf::ValueVector{tensor::InsertOp::create(builder, sum, sums[0], here)};
  };
  Value terms = write.convert<arith::ExtFOp>(op.getInput(),
                                             summingType(type.getElementType(), /*widenF32=*/true));
  Value sums =
      scf::buildLoopNest(builder, op.getLoc(), firsts, extents, ones, terms, body).results[0];
  return write.convert<arith::TruncFOp>(sums, type.getElementType());
}

LogicalResult unshard(func::FuncOp function, bool widenF32) {
  if (perRankMesh(function))
    return function.emitError()
           << "@" << function.getName()
           << " is per-rank, but only a function on whole tensors has a meaning "
           << "on one device";
  if (failed(requireStaticTypes(function, "shard-bind")))
    return failure();
  auto refuseKernel = [](ShapedOpInterface op) -> WalkResult {
    if (isa<CallPerRankOp>(*op))
      return op.emitOpError(
          "calls a per-rank function, but only ops on whole tensors have a meaning on one device");
    if (isa<IndexOpInterface, EmbeddingBagOp, EmbeddingBagAddOp, BagProbeOp, BagEntriesOp,
            BagNumbersOp, CumsumOp, ArgsortOp, TopKOp, RedistributeOp>(*op))
      return success();
    return op.emitOpError("is a kernel, but the reference is for the ops that users write");
  };
  if (function.walk(refuseKernel).wasInterrupted())
    return failure();
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.walk([](TopKOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    op->replaceAllUsesWith(buildLargest(builder, op.getInput(), op.getDim(), op.getK()));
    op.erase();
  });
  function.walk([&](ShapedOpInterface op) {
    if (auto bagsOp = dyn_cast<BagsOpInterface>(*op))
      op->replaceAllUsesWith(writeAsLoops(bagsOp, widenF32));
    else if (auto indexOp = dyn_cast<IndexOpInterface>(*op))
      op->getResult(0).replaceAllUsesWith(LoopWriter(indexOp, widenF32).write());
    else if (auto cumsum = dyn_cast<CumsumOp>(*op))
      cumsum.replaceAllUsesWith(writeAsLoops(cumsum));
    else if (auto argsort = dyn_cast<ArgsortOp>(*op))
      argsort.replaceAllUsesWith(writeAsLoops(argsort));
    else
      op->getResult(0).replaceAllUsesWith(op->getOperand(0));
    op.erase();
  });
  return success();
}

struct UnshardPass : impl::UnshardPassBase<UnshardPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<bool> widenF32 = parseAccumulator(getOperation(), accumulator);
    if (failed(widenF32) || failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return unshard(function, *widenF32);
        })))
      return signalPassFailure();
    for (MeshOp mesh : llvm::make_early_inc_range(getOperation().getOps<MeshOp>()))
      mesh.erase();
  }
};

} // namespace
} // namespace shardroute
