#include "Invariance.h"

using namespace mlir;

namespace shardroute {

Invariance::Invariance(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), attr::invariant))
      values.insert(argument);
  arguments = values.size();
  auto isInvariant = [&](Value operand) { return values.contains(operand); };
  for (Operation &op : function.front()) {
    if (isa<ShapedOpInterface, tensor::CastOp>(op) && llvm::all_of(op.getOperands(), isInvariant)) {
      ops.insert(&op);
      values.insert_range(op.getResults());
    }
  }
}

} // namespace shardroute
