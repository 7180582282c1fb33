#include "Support/Support.h"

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

void overlap(CallOp halo) {
  Operation *next = halo->getNextNode();
  bool computes = false;
  for (; !mustFollow(next, halo); next = next->getNextNode())
    computes |= isa<linalg::GenericOp>(next);
  if (!computes)
    return;
  // Taking all three buffers keeps them alive and unchanged until the end.
  auto end = cast<CallOp>(OpBuilder(next).clone(*halo));
  halo->replaceAllUsesWith(end);
  for (auto [written, begun] : llvm::zip_equal(halo.getWrites(), halo.getUpdated()))
    end->setOperand(written, begun);
  halo.setCallee("halo_begin");
  end.setCallee("halo_end");
}

struct OverlapHalosPass : impl::OverlapHalosPassBase<OverlapHalosPass> {
  void runOnOperation() override {
    getOperation().walk([](CallOp call) {
      if (call.getCallee() == "halo" && call->getNumResults() > 0)
        overlap(call);
    });
  }
};

} // namespace
} // namespace shardroute
