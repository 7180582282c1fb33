#include "Routing/Invariance.h"
#include "Support/Dependence.h"

#include <mlir/IR/Dominance.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_SHAREROUTESPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using VaryingControl = DenseMap<Operation *, Value>;

void liftOutOfLoops(func::FuncOp function, const VaryingControl &varying) {
  function.walk([&](LoopLikeOpInterface loop) {
    if (varying.contains(loop))
      return;
    const std::optional<APInt> trips = loop.getStaticTripCount();
    const bool runs = trips && !trips->isZero();
    moveLoopInvariantCode(
        loop.getLoopRegions(),
        [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation *op, Region *) {
          // Once specialized, an operand may be invariant on one rank alone, as an empty part is.
          return isHarmless(op) ||
                 (runs && isa<NodeTakeOp, NodeAddOp>(op) && isMemoryEffectFree(op));
        },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
}

/// Puts the op before `anchor`, with those of its inputs that are made within that.
void moveWithInputs(Operation *op, Operation *anchor) {
  for (Value input : inputsOf(op))
    if (Operation *maker = input.getDefiningOp(); maker && anchor->isProperAncestor(maker))
      moveWithInputs(maker, anchor);
  op->moveBefore(anchor);
}

/// Only ops on invariants leave, since they then run once and not in each call.
void liftOutOfBranches(func::FuncOp function, const VaryingControl &varying) {
  SmallVector<Operation *> candidates;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp>(op) && !varying.contains(op))
      return WalkResult::advance();
    if (op->getParentOfType<scf::IfOp>())
      candidates.push_back(op);
    return WalkResult::skip();
  });
  if (candidates.empty())
    return;
  Invariance invariance(function);
  for (Operation *op : candidates) {
    if (invariance.wouldKeep(op) && isHarmless(op)) {
      moveWithInputs(op, function.front().findAncestorOpInBlock(*op));
      invariance.values.insert_range(op->getResults());
    }
  }
}

struct ShareRoutesPass : impl::ShareRoutesPassBase<ShareRoutesPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      // These hold no collective, and may guard an op that does not fit some rank's shapes.
      const VaryingControl varying = controlThatVaries(function);
      liftOutOfLoops(function, varying);
      liftOutOfBranches(function, varying);
    }
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance(getOperation());
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
};

} // namespace
} // namespace shardroute
