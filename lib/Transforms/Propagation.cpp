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

/// Takes the first of the leading cuts that leaves no pending reduction. Rows that travel anyway
/// can also come from requests that an operand has cut.
SmallVector<FactorCut> chooseCuts(const ShardingRule &rule, ArrayRef<FactorCut> leading,
                                  ArrayRef<FactorCut> others) {
  auto isIndexed = [&](const FactorCut &cut) {
    return rule.factors[cut.factor] == Factor::Indexed;
  };
  const auto *first = llvm::find_if(leading, [&](const FactorCut &cut) {
    return isIndexed(cut) || llvm::is_contained(rule.result, cut.factor);
  });
  if (first == leading.end())
    return {};
  for (const FactorCut &cut : llvm::concat<const FactorCut>(leading, others))
    if (isIndexed(*first) && rule.factors[cut.factor] == Factor::Request)
      return {*first, cut};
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

Placement Propagation::defaultOf(Value value) const {
  auto found = defaults.find(value);
  return found == defaults.end() ? placementOf(value) : found->second;
}

Placement Propagation::resultPlacement(unsigned number) const {
  Value value = returnOf(function)->getOperand(number);
  func::FuncOp owner = function;
  auto sharding = owner.getResultAttrOfType<ShardingAttr>(number, attr::sharding);
  Placement found = defaultOf(value);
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
  // Operands after the followed one only feed it, and are cheaper to move than the result.
  SmallVector<FactorCut> leading, others;
  for (auto [number, operand, dims] : llvm::enumerate(op->getOperands(), rule.operands))
    (number <= rule.resultFollows ? leading : others).append(cutsOf(placementOf(operand), dims));
  leading.append(cutsOf(wishes.lookup(result), rule.result));
  SmallVector<FactorCut> cuts = chooseCuts(rule, leading, others);

  Plan &plan = plans[op];
  for (const Dims &dims : rule.operands)
    plan.operands.push_back(under(cuts, dims));
  plan.result = under(cuts, rule.result);
  auto follow = [&](const Placement &followed) {
    return under(cutsOf(followed, rule.operands[rule.resultFollows]), rule.result);
  };
  Value followed = op->getOperand(rule.resultFollows);
  defaults[result] = follow(defaultOf(followed));
  placements[result] =
      wishes.lookup(result).isShard() ? plan.result : follow(placementOf(followed));
}

} // namespace shardroute
