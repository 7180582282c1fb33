#include "Memory/AliasSets.h"
#include "Support/Structured.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_REUSETENSORSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Filling again is cheaper than the copy with which bufferization would keep a shared fill intact.
void refillForWriters(linalg::FillOp fill) {
  for (OpOperand &use : llvm::make_early_inc_range(fill->getUses())) {
    if (!isWritten(use))
      continue;
    ImplicitLocOpBuilder builder(fill.getLoc(), use.getOwner());
    Value empty = emptyTensor(builder, use.get().getType());
    use.set(linalg::FillOp::create(builder, fill.value(), empty).getResult(0));
  }
}

/// Whether the function may write the tensor's memory, and no other tensor is a view of it.
bool isOwned(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!argument)
    return isa<linalg::LinalgOp, CallOp>(tensor.getDefiningOp());
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return !function || function.getArgAttr(argument.getArgNumber(), attr::donate);
}

bool isLastUse(OpOperand &last) {
  Operation *op = last.getOwner();
  return last.get().getParentBlock() == op->getBlock() &&
         llvm::all_of(last.get().getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           return &use == &last ||
                  (isa<linalg::LinalgOp, CallOp>(user) && !isWritten(use) &&
                   user->getBlock() == op->getBlock() && user->isBeforeInBlock(op));
         });
}

void overwriteAnInput(linalg::GenericOp op) {
  if (op->getNumResults() != 1 || op.getNumReductionLoops() > 0)
    return;
  OpOperand *init = op.getDpsInitOperand(0);
  if (!init->get().getDefiningOp<tensor::EmptyOp>() || op.payloadUsesValueFromOperand(init) ||
      !op.getMatchingIndexingMap(init).isIdentity())
    return;
  Value chosen;
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value tensor = input->get();
    // What is donated or carried by a loop comes first, since the result is likely wanted there.
    if (tensor.getType() == init->get().getType() && (!chosen || !isa<BlockArgument>(chosen)) &&
        op.getMatchingIndexingMap(input).isIdentity() && isOwned(tensor) && isLastUse(*input))
      chosen = tensor;
  }
  if (chosen)
    init->set(chosen);
}

struct ReuseTensorsPass : impl::ReuseTensorsPassBase<ReuseTensorsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      SmallVector<linalg::FillOp> fills;
      function.walk([&](linalg::FillOp fill) { fills.push_back(fill); });
      llvm::for_each(fills, refillForWriters);
      function.walk(overwriteAnInput);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace shardroute
