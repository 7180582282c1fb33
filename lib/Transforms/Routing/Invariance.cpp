#include "Routing/Invariance.h"

#include "Support/Dependence.h"

using namespace mlir;

namespace shardroute {
namespace {

/// Whether the value is as easily made again as kept: a number, or a tensor that is all one.
bool isTrivial(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<arith::ConstantOp, ByRankOp, tensor::EmptyOp, linalg::FillOp>(op) &&
         !isStoredInCode(op) && llvm::all_of(op->getOperands(), isTrivial);
}

/// A broadcast is better redone in each call than kept.
bool isWorthKeeping(Operation *op, ValueRange invariants) {
  if (isa<ShapedOpInterface>(op))
    return true;
  return isMemoryEffectFree(op) && !isa<RegionBranchOpInterface>(op) && op->getNumResults() > 0 &&
         llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>) &&
         (isa<tensor::ExpandShapeOp>(op) ||
          mostDimensions(op->getResultTypes()) <= mostDimensions(invariants.getTypes()));
}

} // namespace

bool isHarmless(Operation *root) {
  // These check their positions themselves.
  if (isa<NodeTakeOp, NodeAddOp>(root))
    return false;
  auto check = [](Operation *op) {
    auto asked = dyn_cast<ConditionallySpeculatable>(op);
    return WalkResult(success(dividesIntegers(op) || (asked && asked.getSpeculatability() !=
                                                                   Speculation::NotSpeculatable)));
  };
  return isPure(root) || (isMemoryEffectFree(root) && !root->walk(check).wasInterrupted());
}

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
  for (Operation &op : function.front()) {
    if (isStoredInCode(&op))
      values.insert(op.getResult(0));
    if (wouldKeep(&op)) {
      ops.insert(&op);
      values.insert_range(op.getResults());
    }
  }
}

void Invariance::countNested(func::FuncOp function) {
  const DenseMap<Operation *, Value> varying = controlThatVaries(function);
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<scf::IfOp, scf::ForOp>(op) && !varying.contains(op))
      return WalkResult::advance();
    auto indexes = dyn_cast<IndexOpInterface>(op);
    const bool isLowered = indexes && indexes.isPlain() &&
                           (op->hasTrait<trait::Routed>() ||
                            !indexes.getTable().getType().isDynamicDim(indexes.getDim()));
    if ((isLowered || isHarmless(op)) && wouldKeep(op))
      values.insert_range(op->getResults());
    return WalkResult::skip();
  });
}

bool Invariance::wouldKeep(Operation *op) const {
  SmallVector<Value> used = inputsOf(op);
  llvm::erase_if(used, isTrivial);
  auto isInvariant = [&](Value operand) { return values.contains(operand); };
  // Positions that follow from a layout alone say so, since other such ops are better fused.
  if (used.empty())
    return op->hasAttr(attr::invariant);
  return llvm::all_of(used, isInvariant) && isWorthKeeping(op, used);
}

} // namespace shardroute
