#include "Routing/Invariance.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_HOISTINVARIANTSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Copies the op, after the constants that it needs.
void cloneWithInputs(OpBuilder &builder, Operation *op, IRMapping &mapping) {
  for (Value input : inputsOf(op))
    if (!mapping.contains(input))
      cloneWithInputs(builder, input.getDefiningOp(), mapping);
  builder.clone(*op, mapping);
}

void hoistInvariants(func::FuncOp function) {
  const Invariance invariance(function);
  const ArrayRef<Value> arguments = invariance.arguments;
  if ((arguments.empty() && invariance.ops.empty()) || function->hasAttr(attr::prepare))
    return;

  func::FuncOp preparer = addPreparer(function, ValueRange(arguments));
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &preparer.front());
  IRMapping mapping;
  for (auto [invariant, argument] : llvm::zip_equal(arguments, preparer.getArguments())) {
    argument.setLoc(invariant.getLoc());
    mapping.map(invariant, argument);
  }
  const llvm::SetVector<Operation *> &hoisted = invariance.ops;
  for (Operation *op : hoisted)
    cloneWithInputs(builder, op, mapping);

  SmallVector<Value> state;
  auto stays = [&](OpOperand &use) {
    return !hoisted.contains(function.front().findAncestorOpInBlock(*use.getOwner()));
  };
  auto marked = builder.getDictionaryAttr(builder.getNamedAttr(attr::state, builder.getUnitAttr()));
  SmallVector<DictionaryAttr> attributes;
  function.getAllArgAttrs(attributes);
  for (Value invariant : invariance.values) {
    if (isStoredInCode(invariant.getDefiningOp()) || llvm::none_of(invariant.getUses(), stays))
      continue;
    state.push_back(mapping.lookup(invariant));
    attributes.push_back(marked);
    invariant.replaceUsesWithIf(
        function.front().addArgument(invariant.getType(), invariant.getLoc()), stays);
  }
  updateFunctionType(function);
  function.setAllArgAttrs(attributes);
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
