#include "GPU/Scalars.h"
#include "GPU/ThreadMapping.h"
#include "Support/Structured.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Affine/IR/AffineOps.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/TypeUtilities.h>
#include <mlir/Transforms/RegionUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_MAPTOTHREADSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using Access = Stage::Access;
using Output = Stage::Output;

/// Builds the loop over the threads of one stage.
class StageBuilder {
public:
  StageBuilder(const ImplicitLocOpBuilder &place, const Stage &stage)
      : builder(place), stage(stage), mapping(ThreadMapping::of(stage)),
        counting(builder, std::max(mapping.threads.points() + blockThreads,
                                   isSplit() ? mapping.serial.points() + mapping.lanes() : 0)) {}

  /// Returns what is left to do, if anything.
  std::optional<Stage> build() {
    std::optional<Stage> rest;
    if (mapping.groups > 1)
      rest = combinationOfGroups();
    scf::ParallelOp threads = enterThreads(builder, mapping.threads.points());
    point.assign(stage.extents.size(), arith::ConstantIndexOp::create(builder, 0));
    moveToThread(counting.fromIndex(threads.getInductionVars().front()));
    if (isSplit())
      reduceInLanes(rest);
    else
      visitInOrder();
    IRRewriter rewriter(builder);
    (void)runRegionDCE(rewriter, threads.getRegion());
    return rest;
  }

private:
  bool isSplit() const { return mapping.lanes() > 1; }
  unsigned laneLoop() const { return mapping.serial.loops.front(); }
  auto accumulated() const {
    return llvm::make_filter_range(stage.outputs, std::mem_fn(&Output::isAccumulated));
  }

  /// The partial results lie in the order of the threads that write them.
  Stage combinationOfGroups() {
    Stage rest{.extents = stage.extents};
    for (unsigned loop : mapping.serial.loops)
      rest.extents[loop] = loop == laneLoop() ? mapping.groups : 1;
    auto map = AffineMap::getMultiDimMapWithTargets(
        stage.extents.size(), llvm::to_vector(llvm::reverse(mapping.threads.loops)),
        builder.getContext());
    for (const Output &output : accumulated()) {
      auto type = MemRefType::get(map.compose(rest.extents), getElementTypeOrSelf(output.buffer));
      rest.inputs.push_back({memref::AllocOp::create(builder, type), map});
      rest.outputs.push_back(output);
    }
    return rest;
  }

  void moveToThread(Value number) {
    const LoopOrder &threads = mapping.threads;
    SmallVector<Value> digits = counting.digitsOf(number, threads.extents);
    if (mapping.isTiled) {
      digits[2] = counting.multiplyAdd(digits[2], counting.constant(threads.extents[0]), digits[0]);
      onlyIfBelow(digits[2], stage.extents[threads.loops[0]]);
    }
    moveTo(threads, digits);
  }

  void reduceInLanes(const std::optional<Stage> &rest) {
    Value lane = counting.fromIndex(point[laneLoop()]);
    SmallVector<Value> totals = visitLane(lane);
    for (int64_t apart = mapping.warpLanes / 2; apart > 0; apart /= 2)
      for (auto [output, total] : llvm::zip(accumulated(), totals))
        total = combine(output, total, swapWithinWarp(builder, total, apart));
    if (mapping.warpLanes > 1) {
      SmallVector<Value> digits = counting.digitsOf(lane, {mapping.warpLanes, mapping.groups});
      onlyIfBelow(digits[0], 1);
      point[laneLoop()] = counting.toIndex(digits[1]);
    }
    if (rest)
      for (auto [partial, total] : llvm::zip_equal(rest->inputs, totals))
        store(partial, total);
    else
      for (auto [output, total] : llvm::zip(accumulated(), totals))
        store(output, combine(output, load(output), total));
  }

  /// The rounds in which all lanes have a point are a loop of known length, which LLVM unrolls, so
  /// that several loads are in flight.
  SmallVector<Value> visitLane(Value lane) {
    llvm::SaveAndRestore ofThread(point);
    auto visit = [&](Value number, ValueRange running) {
      moveTo(mapping.serial, counting.digitsOf(number, mapping.serial.extents));
      return visitPoint(running);
    };
    SmallVector<Value> totals;
    for (const Output &output : accumulated())
      totals.push_back(arith::ConstantOp::create(builder, identityOf(output.combiner)));
    const int64_t points = mapping.serial.points();
    Value lanes = counting.constant(mapping.lanes());
    Value first = counting.constant(0), rounds = counting.constant(points / mapping.lanes());
    totals =
        repeat(first, rounds, counting.constant(1), totals, [&](Value round, ValueRange running) {
          return visit(counting.multiplyAdd(round, lanes, lane), running);
        });
    if (points % mapping.lanes() == 0)
      return totals;
    Value last = counting.multiplyAdd(rounds, lanes, lane);
    return repeat(last, counting.constant(points), lanes, totals, visit);
  }

  void visitInOrder() {
    SmallVector<Value> initial;
    for (const Output &output : accumulated())
      initial.push_back(load(output));
    SmallVector<Value> totals = visitSerialLoops(0, initial);
    for (auto [output, total] : llvm::zip(accumulated(), totals))
      store(output, total);
  }

  /// They stage as in the program, since the order may matter.
  SmallVector<Value> visitSerialLoops(unsigned loop, ValueRange running) {
    if (loop == stage.extents.size())
      return visitPoint(running);
    if (!stage.isSerial(loop))
      return visitSerialLoops(loop + 1, running);
    Counting steps(builder, stage.extents[loop]);
    Value first = steps.constant(0), end = steps.constant(stage.extents[loop]);
    return repeat(first, end, steps.constant(1), running, [&](Value number, ValueRange inner) {
      point[loop] = steps.toIndex(number);
      return visitSerialLoops(loop + 1, inner);
    });
  }

  /// Takes and returns a value for each output that is accumulated, and stores the others.
  SmallVector<Value> visitPoint(ValueRange running) {
    SmallVector<Value> elements, before, after;
    for (const Access &input : stage.inputs)
      elements.push_back(isa<MemRefType>(input.buffer.getType()) ? load(input) : input.buffer);
    auto next = running.begin();
    for (const Output &output : stage.outputs)
      before.push_back(output.isAccumulated ? *next++ : load(output));
    if (stage.body)
      elements = evaluateBody(elements, before);
    for (auto [output, old, element] : llvm::zip_equal(stage.outputs, before, elements)) {
      if (output.combiner)
        after.push_back(combine(output, old, element));
      else if (output.isAccumulated)
        after.push_back(element);
      else
        store(output, element);
    }
    return after;
  }

  /// What it yields for each output. The copies of the combiners stay unused.
  SmallVector<Value> evaluateBody(ArrayRef<Value> inputs, ArrayRef<Value> outputs) {
    IRMapping values;
    values.map(stage.body->getArguments(),
               llvm::to_vector(llvm::concat<const Value>(inputs, outputs)));
    for (Operation &op : stage.body->without_terminator())
      builder.clone(op, values);
    auto results = llvm::map_to_vector(stage.outputs, [&](const Output &output) {
      return values.lookupOrDefault(output.yielded);
    });
    builder.getBlock()->walk([&](linalg::IndexOp index) {
      llvm::replace(results, Value(index), point[index.getDim()]);
      index.replaceAllUsesWith(point[index.getDim()]);
      index.erase();
    });
    return results;
  }

  Value combine(const Output &output, Value running, Value term) {
    return combineLike(builder, output.combiner, running, term);
  }

  ValueRange repeat(Value first, Value end, Value step, ValueRange initial,
                    function_ref<SmallVector<Value>(Value, ValueRange)> body) {
    auto loop = scf::ForOp::create(builder, first, end, step, initial,
                                   [](OpBuilder &, Location, Value, ValueRange) {});
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(builder, body(loop.getInductionVar(), loop.getRegionIterArgs()));
    return loop.getResults();
  }

  /// Leaves the other threads out of all that follows.
  void onlyIfBelow(Value number, int64_t end) {
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, counting.isBelow(number, end)).thenBlock());
  }

  /// Of two digits for one loop, the later counts.
  void moveTo(const LoopOrder &order, ArrayRef<Value> digits) {
    for (auto [loop, digit] : llvm::zip_equal(order.loops, digits))
      point[loop] = counting.toIndex(digit);
  }

  SmallVector<Value> positionIn(const Access &access) {
    return llvm::map_to_vector(access.map.getResults(), [&](AffineExpr position) {
      return builder.createOrFold<affine::AffineApplyOp>(AffineMap::get(point.size(), 0, position),
                                                         point);
    });
  }

  Value load(const Access &access) {
    return memref::LoadOp::create(builder, access.buffer, positionIn(access));
  }

  void store(const Access &access, Value value) {
    memref::StoreOp::create(builder, value, access.buffer, positionIn(access));
  }

  ImplicitLocOpBuilder builder;
  const Stage &stage;
  const ThreadMapping mapping;
  const Counting counting;
  /// Where each loop stands.
  SmallVector<Value> point;
};

LogicalResult mapToThreads(func::FuncOp function) {
  if (failed(requireStaticTypes(function, "shard-specialize")))
    return failure();
  auto map = [](linalg::LinalgOp op) -> WalkResult {
    if (!op.hasPureBufferSemantics())
      return op.emitOpError("works on tensors, but needs buffers; run shard-bufferize first");
    std::optional<Stage> stage = Stage::of(op);
    while (stage && !llvm::is_contained(stage->extents, 0))
      stage = StageBuilder(ImplicitLocOpBuilder(op.getLoc(), op), *stage).build();
    op.erase();
    return WalkResult::advance();
  };
  return failure(function.walk(map).wasInterrupted() || failed(keepScalarsOnDevice(function)));
}

struct MapToThreadsPass : impl::MapToThreadsPassBase<MapToThreadsPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<gpu::GPUDialect>();
  }

  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), mapToThreads)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
