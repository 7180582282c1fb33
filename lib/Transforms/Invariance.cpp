#include "Invariance.h"

using namespace mlir;

namespace shardroute {

bool isStoredInCode(Operation *op) {
  auto constant = dyn_cast_or_null<arith::ConstantOp>(op);
  return constant && isa<TensorType>(constant.getType()) &&
         !isa<SplatElementsAttr>(constant.getValue());
}

Invariance::Invariance(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), attr::invariant))
      arguments.push_back(argument);
  values.insert_range(arguments);
  auto isInvariant = [&](Value operand) { return values.contains(operand); };
  for (Operation &op : function.front()) {
    if (isStoredInCode(&op))
      values.insert(op.getResult(0));
    if (isa<ShapedOpInterface, tensor::CastOp>(op) && llvm::all_of(op.getOperands(), isInvariant)) {
      ops.insert(&op);
      values.insert_range(op.getResults());
    }
  }
}

} // namespace shardroute
