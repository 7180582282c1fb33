#include "Support.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Only ops that always run are hoisted, so a hoisted `check` raises no false fault.
void hoistInvariants(func::FuncOp function) {
  llvm::SetVector<Value> invariants;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), attr::invariant))
      invariants.insert(argument);
  if (invariants.empty() || function->hasAttr(attr::prepare))
    return;

  func::FuncOp preparer = addPreparer(function, ValueRange(invariants.getArrayRef()));
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &preparer.front());
  IRMapping mapping;
  for (auto [invariant, argument] : llvm::zip_equal(invariants, preparer.getArguments())) {
    argument.setLoc(invariant.getLoc());
    mapping.map(invariant, argument);
  }

  llvm::SetVector<Operation *> hoisted;
  for (Operation &op : function.front()) {
    auto isInvariant = [&](Value operand) { return invariants.contains(operand); };
    if (!isa<ShapedOpInterface>(op) || !llvm::all_of(op.getOperands(), isInvariant))
      continue;
    builder.clone(op, mapping);
    hoisted.insert(&op);
    invariants.insert_range(op.getResults());
  }

  SmallVector<Value> state;
  auto stays = [&](OpOperand &use) { return !hoisted.contains(use.getOwner()); };
  auto marked = builder.getDictionaryAttr(builder.getNamedAttr(attr::state, builder.getUnitAttr()));
  for (Value invariant : invariants) {
    if (llvm::none_of(invariant.getUses(), stays))
      continue;
    state.push_back(mapping.lookup(invariant));
    unsigned last = function.getNumArguments();
    (void)function.insertArgument(last, invariant.getType(), marked, invariant.getLoc());
    invariant.replaceUsesWithIf(function.getArgument(last), stays);
  }
  func::ReturnOp::create(builder, state);
  updateFunctionType(preparer);
  for (Operation *op : llvm::reverse(hoisted))
    op->erase();
}

struct HoistInvariantsPass : impl::HoistInvariantsPassBase<HoistInvariantsPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), [](func::FuncOp function) {
          hoistInvariants(function);
          return success();
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
