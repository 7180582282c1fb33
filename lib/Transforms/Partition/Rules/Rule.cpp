#include "Partition/Rules/Rule.h"

using namespace mlir;

namespace shardroute {

Operation *LocalOp::clone() const {
  Operation *copy = builder.clone(*op, captures);
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), resultTypes))
    result.setType(type);
  return copy;
}

const Layout &LocalOp::operandLayout(unsigned number) const {
  return builder.grid.layout(rule.operands[number].type, plan.operands[number]);
}

const Layout &LocalOp::resultLayout(unsigned number) const {
  return builder.grid.layout(cast<RankedTensorType>(op->getResult(number).getType()),
                             plan.results[number]);
}

ShardingRule ShardingRule::alike(TypeRange operands, TypeRange results) {
  ShardingRule rule{.allowsAbsence = true};
  SmallVector<Dim, 4> dims;
  for (int64_t extent : cast<RankedTensorType>(results.front()).getShape()) {
    dims.push_back({rule.factors.size()});
    rule.factors.push_back({extent});
  }
  auto describe = [&](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor ? Tensor{tensor, dims} : Tensor{};
  };
  llvm::append_range(rule.operands, llvm::map_range(operands, describe));
  llvm::append_range(rule.results, llvm::map_range(results, describe));
  return rule;
}

std::optional<ShardingRule> ruleOf(Operation *op) {
  if (op->getNumResults() == 0 ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return std::nullopt;
  for (auto *family : {indexRule, lineRule, bagRule, computeRule, shapeRule})
    if (std::optional<ShardingRule> rule = family(op))
      return rule;
  return std::nullopt;
}

bool isUniform(Value value) {
  auto fill = value.getDefiningOp<linalg::FillOp>();
  return fill ? fill.value().getType() == cast<ShapedType>(value.getType()).getElementType()
              : value.getDefiningOp<tensor::EmptyOp>() != nullptr;
}

} // namespace shardroute
