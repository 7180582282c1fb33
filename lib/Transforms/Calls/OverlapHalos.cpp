#include "Calls/Calls.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_OVERLAPHALOSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Whether the op needs the halo, or the runtime, which does one thing at a time.
bool mustFollow(Operation *op, CallOp halo) {
  auto check = [&](Operation *inner) -> WalkResult {
    return success(!isa<CallOp>(inner) && llvm::none_of(inner->getOperands(), [&](Value operand) {
      return operand.getDefiningOp() == halo;
    }));
  };
  return op->hasTrait<OpTrait::IsTerminator>() || op->walk(check).wasInterrupted();
}

void overlap(calls::Halo halo) {
  Operation *next = halo->getNextNode();
  bool computes = false;
  for (; !mustFollow(next, halo); next = next->getNextNode())
    computes |= isa<linalg::GenericOp>(next);
  if (!computes)
    return;
  // Taking all three buffers keeps them alive and unchanged until the end.
  ImplicitLocOpBuilder builder(halo.getLoc(), halo);
  CallOp begin =
      calls::HaloBegin::with(halo.params()).call(builder, halo.getBuffers(), halo.getGroup());
  builder.setInsertionPoint(next);
  halo->replaceAllUsesWith(
      calls::HaloEnd::with(halo.params())
          .call(builder, {halo.input(), begin.getResult(0), begin.getResult(1)}, halo.getGroup()));
  halo.erase();
}

struct OverlapHalosPass : impl::OverlapHalosPassBase<OverlapHalosPass> {
  void runOnOperation() override {
    getOperation().walk([](calls::Halo call) {
      if (call->getNumResults() > 0)
        overlap(call);
    });
  }
};

} // namespace
} // namespace shardroute
