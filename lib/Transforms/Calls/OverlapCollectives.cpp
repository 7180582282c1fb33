#include "Calls/Calls.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_OVERLAPCOLLECTIVESPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Less work does not pay for the events of a GPU's second stream.
constexpr double leastSteps = 65536;

/// The runtime has one exchange under way at a time, and only products may be called beside it.
bool usesRuntime(Operation *op) {
  auto check = [](CallOp call) { return WalkResult(success(isa<calls::Multiply>(*call))); };
  return op->walk(check).wasInterrupted();
}

double stepsOf(Operation *op) {
  if (auto call = dyn_cast<calls::Multiply>(op)) {
    const runtime::ProductParams params = call.params();
    return static_cast<double>(params.batches * params.rows * params.columns) *
           static_cast<double>(params.depth);
  }
  double steps = 0;
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    steps = 1;
    for (int64_t extent : generic.getStaticLoopRanges())
      steps *= static_cast<double>(extent);
  }
  return steps;
}

template <typename Begin, typename End, typename Whole>
void overlap(Whole call) {
  double steps = 0;
  Operation *first = call, *next = call->getNextNode();
  for (Operation *earlier = first->getPrevNode();
       earlier && earlier != call.input().getDefiningOp() && !usesRuntime(earlier);
       earlier = earlier->getPrevNode()) {
    steps += stepsOf(earlier);
    first = earlier;
  }
  auto isResult = [&](Value value) { return value.getDefiningOp() == call; };
  for (; !next->hasTrait<OpTrait::IsTerminator>() && !usesRuntime(next) &&
         llvm::none_of(inputsOf(next), isResult);
       next = next->getNextNode())
    steps += stepsOf(next);
  if (steps < leastSteps)
    return;

  // Taking all three buffers keeps them alive and unchanged until the end.
  ImplicitLocOpBuilder builder(call.getLoc(), first);
  SmallVector<Value> buffers = {call.input()};
  for (Type type : call->getResultTypes())
    buffers.push_back(tensor::EmptyOp::create(builder, type, ValueRange()));
  CallOp begin =
      Begin::with(call.params(), call.getTables()).call(builder, buffers, call.getGroup());
  builder.setInsertionPoint(next);
  call->replaceAllUsesWith(
      End::with(call.params(), call.getTables())
          .call(builder, {call.input(), begin.getResult(0), begin.getResult(1)}, call.getGroup()));
  call.erase();
}

struct OverlapCollectivesPass : impl::OverlapCollectivesPassBase<OverlapCollectivesPass> {
  void runOnOperation() override {
    SmallVector<Operation *> candidates;
    getOperation().walk([&](CallOp call) {
      if (call->getNumResults() > 0)
        candidates.push_back(call);
    });
    for (Operation *op : candidates) {
      if (auto move = dyn_cast<calls::Move>(op))
        overlap<calls::MoveBegin, calls::MoveEnd>(move);
      else if (auto scatter = dyn_cast<calls::ReduceScatter>(op))
        overlap<calls::ReduceScatterBegin, calls::ReduceScatterEnd>(scatter);
      else if (auto reduce = dyn_cast<calls::AllReduce>(op))
        overlap<calls::AllReduceBegin, calls::AllReduceEnd>(reduce);
    }
  }
};

} // namespace
} // namespace shardroute
