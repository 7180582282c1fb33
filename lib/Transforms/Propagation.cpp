#include "Propagation.h"

using namespace mlir;

namespace shardroute {
namespace {

using Dims = ShardingRule::Dims;
using Factor = ShardingRule::Factor;

struct FactorCut {
  unsigned factor;
  Shape sizes;
};

SmallVector<FactorCut, 1> cutsOf(const Placement &placement, const Dims &dims) {
  if (!placement.isShard())
    return {};
  return {{dims[placement.dim], placement.sizes}};
}

/// The placement of a tensor when these factors are cut.
Placement under(ArrayRef<FactorCut> cuts, const Dims &dims) {
  for (const FactorCut &cut : cuts)
    if (const auto *found = llvm::find(dims, cut.factor); found != dims.end())
      return Placement::shard(found - dims.begin(), cut.sizes);
  return {};
}

/// Takes the first cut that leaves no pending reduction. Rows that travel anyway can also come
/// from requests that are cut.
SmallVector<FactorCut> chooseCuts(const ShardingRule &rule, ArrayRef<FactorCut> candidates) {
  auto is = [&](Factor kind) {
    return [&rule, kind](const FactorCut &cut) { return rule.factors[cut.factor] == kind; };
  };
  const auto *first = llvm::find_if(candidates, [&](const FactorCut &cut) {
    return is(Factor::Indexed)(cut) || llvm::is_contained(rule.result, cut.factor);
  });
  if (first == candidates.end())
    return {};
  const auto *requests = llvm::find_if(candidates, is(Factor::Request));
  if (is(Factor::Indexed)(*first) && requests != candidates.end())
    return {*first, *requests};
  return {*first};
}

} // namespace

Propagation::Propagation(func::FuncOp function, int64_t ranks) : function(function), ranks(ranks) {
  collectWishes();
  for (BlockArgument argument : function.getArguments())
    placements[argument] = canonical(
        function.getArgAttrOfType<ShardingAttr>(argument.getArgNumber(), attr::sharding), argument);
  for (Operation &op : function.front()) {
    if (auto redistribute = dyn_cast<RedistributeOp>(op))
      placements[redistribute] = canonical(redistribute.getSharding(), redistribute);
    else if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op))
      decide(ruled);
  }
}

Placement Propagation::canonical(ShardingAttr sharding, Value value) const {
  if (!sharding || ranks == 1)
    return {};
  Placement placement = sharding.getValue().placements.front();
  if (!placement.isShard() || !placement.sizes.empty())
    return placement;
  int64_t extent = cast<ShapedType>(value.getType()).getDimSize(placement.dim);
  return Placement::shard(placement.dim, defaultSizes(extent, ranks));
}

Placement Propagation::compact(Placement placement) const {
  if (placement.sizes == defaultSizes(total(placement.sizes), ranks))
    placement.sizes.clear();
  return placement;
}

Placement Propagation::resultPlacement(unsigned number) const {
  Value value = returnOf(function)->getOperand(number);
  func::FuncOp owner = function;
  auto sharding = owner.getResultAttrOfType<ShardingAttr>(number, attr::sharding);
  Placement found = placementOf(value);
  // A result is left pending only where that was asked for.
  if (!sharding)
    return found.isPartial() && !value.getDefiningOp<RedistributeOp>() ? Placement() : found;
  Placement stated = sharding.getValue().placements.front();
  return stated.openSizes && found.cuts(stated.dim) ? found : canonical(sharding, value);
}

void Propagation::collectWishes() {
  for (OpOperand &result : returnOf(function)->getOpOperands())
    if (auto sharding =
            function.getResultAttrOfType<ShardingAttr>(result.getOperandNumber(), attr::sharding))
      wishes.try_emplace(result.get(), canonical(sharding, result.get()));
  for (Operation &op : llvm::reverse(function.front())) {
    if (auto redistribute = dyn_cast<RedistributeOp>(op)) {
      wishes[redistribute.getInput()] = canonical(redistribute.getSharding(), redistribute);
    } else if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op)) {
      ShardingRule rule = ruled.getShardingRule();
      auto cuts = cutsOf(wishes.lookup(op.getResult(0)), rule.result);
      for (auto [operand, dims] : llvm::zip_equal(op.getOperands(), rule.operands))
        if (Placement wish = under(cuts, dims); wish.isShard())
          wishes[operand] = wish;
    }
  }
}

void Propagation::decide(ShardingRuleOpInterface op) {
  ShardingRule rule = op.getShardingRule();
  Value result = op->getResult(0);
  SmallVector<FactorCut> candidates;
  for (auto [operand, dims] : llvm::zip_equal(op->getOperands(), rule.operands))
    candidates.append(cutsOf(placementOf(operand), dims));
  candidates.append(cutsOf(wishes.lookup(result), rule.result));
  SmallVector<FactorCut> cuts = chooseCuts(rule, candidates);

  Plan &plan = plans[op];
  for (const Dims &dims : rule.operands)
    plan.operands.push_back(under(cuts, dims));
  plan.result = under(cuts, rule.result);
  Placement followed = placementOf(op->getOperand(rule.resultFollows));
  placements[result] =
      wishes.lookup(result).isShard()
          ? plan.result
          : under(cutsOf(followed, rule.operands[rule.resultFollows]), rule.result);
}

} // namespace shardroute
