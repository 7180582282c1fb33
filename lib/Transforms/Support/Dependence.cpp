#include "Support/Dependence.h"

using namespace mlir;

namespace shardroute {
namespace {

bool isOpen(tensor::DimOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getSource().getType());
  std::optional<int64_t> dim = op.getConstantIndex();
  return !type || (dim && *dim >= 0 && *dim < type.getRank() ? type.isDynamicDim(*dim)
                                                             : !type.hasStaticShape());
}

} // namespace

LogicalResult trace(ArrayRef<Value> sources,
                    function_ref<LogicalResult(OpOperand &, Value)> check) {
  DenseSet<Value> seen;
  for (Value source : sources) {
    for (SmallVector<Value> pending = {source}; !pending.empty();) {
      Value value = pending.pop_back_val();
      if (!seen.insert(value).second)
        continue;
      for (OpOperand &use : value.getUses()) {
        if (failed(check(use, source)))
          return failure();
        pending.append(influencedBy(use));
      }
    }
  }
  return success();
}

SmallVector<Value> contentsOf(func::FuncOp function) {
  SmallVector<Value> contents;
  function.walk([&](Operation *op) {
    if (isa<tensor::ExtractOp>(op))
      contents.push_back(op->getResult(0));
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      llvm::append_range(contents, structured.getBlock()->getArguments());
  });
  return contents;
}

bool steersControl(OpOperand &use) {
  auto loop = dyn_cast<scf::ForOp>(use.getOwner());
  return loop ? !loop.getTiedLoopResult(&use) : isa<scf::IfOp>(use.getOwner());
}

DenseMap<Operation *, Value> controlThatVaries(func::FuncOp function) {
  SmallVector<Value> varying;
  function.walk([&](Operation *op) {
    auto dim = dyn_cast<tensor::DimOp>(op);
    if (isa<ByRankOp>(op) || (dim && isOpen(dim)))
      varying.push_back(op->getResult(0));
  });
  DenseMap<Operation *, Value> control;
  std::ignore = trace(varying, [&](OpOperand &use, Value source) {
    if (steersControl(use))
      control.try_emplace(use.getOwner(), source);
    return success();
  });
  return control;
}

} // namespace shardroute
