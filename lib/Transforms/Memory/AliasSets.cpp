#include "Memory/AliasSets.h"

using namespace mlir;

namespace shardroute {
namespace {

constexpr size_t mostUses = 32;
/// Within a loop, a buffer that seems new is copied at the end of each iteration.
constexpr size_t mostUpdatesInLoop = 128;

Value passThrough(const BoundCallee &marker, Value tensor) {
  ImplicitLocOpBuilder builder(tensor.getLoc(), tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  return marker.call(builder, tensor).getResult(0);
}

Value takeOver(Value tensor) {
  Value taken = passThrough(calls::TakeOver::with(), tensor);
  tensor.replaceAllUsesExcept(taken, taken.getDefiningOp());
  return taken;
}

/// The operand whose buffer the result may have, or null.
Value sourceOf(OpResult result) {
  Operation *op = result.getOwner();
  if (auto call = dyn_cast<CallOp>(op))
    return onlyPassesOn(call) ? Value()
                              : op->getOperand(call.getWrites()[result.getResultNumber()]);
  if (auto update = dyn_cast<DestinationStyleOpInterface>(op))
    return update.getTiedOpOperand(result)->get();
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) ? op->getOperand(0) : Value();
}

void splitChainsOfUpdates(func::FuncOp function) {
  DenseMap<Value, size_t> updates;
  SmallVector<Value> ends;
  function.walk([&](Operation *op) {
    for (OpResult result : op->getResults()) {
      const Value source = isa<TensorType>(result.getType()) ? sourceOf(result) : Value();
      if (!source)
        continue;
      const size_t count = updates.lookup(source) + 1;
      const bool isLong =
          count >= (op->getParentOfType<scf::ForOp>() ? mostUpdatesInLoop : mostUses);
      if (isLong && isa<CallOp, DestinationStyleOpInterface>(op))
        ends.push_back(result);
      else
        updates[result] = count;
    }
  });
  llvm::for_each(ends, takeOver);
}

void splitReaders(Value tensor) {
  auto onlyReads = [](OpOperand &use) {
    return isa<CallOp, linalg::LinalgOp>(use.getOwner()) && !isWritten(use);
  };
  if (!isa<TensorType>(tensor.getType()) || !tensor.hasNUsesOrMore(mostUses + 1) ||
      !llvm::all_of(tensor.getUses(), onlyReads))
    return;
  // An earlier value in its buffer could otherwise be updated in place.
  if (isa_and_nonnull<CallOp, linalg::LinalgOp>(tensor.getDefiningOp()))
    tensor = takeOver(tensor);
  const SmallVector<OpOperand *> uses(llvm::make_pointer_range(tensor.getUses()));
  Value shared;
  for (auto [number, use] : llvm::enumerate(uses)) {
    shared = number % mostUses == 0 ? passThrough(calls::Share::with(), tensor) : shared;
    use->set(shared);
  }
}

} // namespace

bool isWritten(OpOperand &use) {
  if (auto call = dyn_cast<CallOp>(use.getOwner()))
    return llvm::is_contained(call.getWrites(), use.getOperandNumber());
  auto op = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
  return op && op.isDpsInit(&use);
}

void splitAliasSets(func::FuncOp function) {
  SmallVector<Value> owners(function.getArguments());
  for (Operation &op : function.front())
    if (isa<arith::ConstantOp, CallOp, linalg::LinalgOp>(op))
      llvm::append_range(owners, op.getResults());
  llvm::for_each(owners, splitReaders);
  splitChainsOfUpdates(function);
}

} // namespace shardroute
