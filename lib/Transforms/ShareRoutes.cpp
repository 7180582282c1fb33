#include "Invariance.h"

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_SHAREROUTESPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

struct ShareRoutesPass : impl::ShareRoutesPassBase<ShareRoutesPass> {
  void runOnOperation() override {
    getOperation().walk([](LoopLikeOpInterface loop) { moveLoopInvariantCode(loop); });
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      liftInvariantsOutOfBranches(function);
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance(getOperation());
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
};

} // namespace
} // namespace shardroute
