#include "Partition/Propagation.h"

#include "Partition/Waves.h"

using namespace mlir;

namespace shardroute {
namespace {

/// Each round takes linear time, and few programs need a third.
constexpr int mostRounds = 8;
/// The copies of a tensor that are weighed as the start of a further move.
constexpr size_t mostSources = 4;

bool startsTerms(ShardingAttr from, ShardingAttr to) {
  return llvm::any_of(to.getValue().pendingAxes(),
                      [&](int64_t axis) { return !from.getValue().placements[axis].isPartial(); });
}

} // namespace

Propagation::Propagation(Grid &grid, MoveCosts &costs, func::FuncOp function)
    : grid(grid), costs(costs), function(function), graph_(grid, function) {
  // What a loop yields reaches its next iteration only in the next sweep.
  for (int round = 0; sweep(Sweep::First) && graph_.hasLoops && round < mostRounds;)
    ++round;
  for (auto [number, value] : llvm::enumerate(returnOf(function)->getOperands()))
    results.push_back(
        placeResult(value, function.getResultAttrOfType<ShardingAttr>(number, attr::sharding)));
}

void Propagation::settle(double weight) {
  memoryWeight = weight;
  for (auto [value, sharding] : llvm::zip_equal(returnOf(function)->getOperands(), results))
    graph_.tensorOf(value).need(sharding);
  for (FlowNode &node : graph_.nodes)
    for (auto [tensor, made] : llvm::zip_equal(node.results, node.plan.results))
      tensor->natural = std::exchange(tensor->made, made);
  // Where it costs nothing, each sweep pushes a move ahead of itself, to meet one that it cancels.
  // Ending forward leaves each as late as it can be.
  improved = true;
  for (int round = 0; std::exchange(improved, false) && round < mostRounds; ++round) {
    sweep(Sweep::Backward);
    sweep(Sweep::Forward);
  }
  improveInWaves(*this, grid, costs, graph_.nodes);
  // Terms can overflow, or divide zero by zero, where their sum would not. So they pass through
  // ops only where that saves bytes.
  for (FlowNode &node : llvm::reverse(graph_.nodes))
    if (!node.plan.results.front().getValue().pendingAxes().empty())
      decide(node, Sweep::Backward);
}

bool Propagation::sweep(Sweep kind) {
  bool changed = false;
  const size_t count = graph_.nodes.size();
  for (size_t step : llvm::seq(count))
    changed |= decide(graph_.nodes[kind == Sweep::Backward ? count - 1 - step : step], kind);
  return changed;
}

void Propagation::countNeeds(const FlowNode &node, int count) {
  for (auto [tensor, need] : llvm::zip(node.operands, node.plan.operands))
    if (tensor && !tensor->uniform)
      tensor->need(need, count);
}

ShardingSearch Propagation::searchFor(const FlowNode &node, Sweep kind) {
  ShardingSearch search(grid, node.rule);
  for (auto [number, tensor] : llvm::enumerate(node.operands))
    if (tensor && tensor->made)
      search.suggest(number, tensor->made);
  for (auto [number, tensor] : llvm::enumerate(node.results))
    for (ShardingAttr need : llvm::make_first_range(tensor->needs))
      if (kind != Sweep::First)
        search.suggest(node.operands.size() + number, need);
  return search;
}

void Propagation::adopt(FlowNode &node, OpSharding plan) {
  countNeeds(node, -1);
  node.plan = std::move(plan);
  countNeeds(node, 1);
  for (auto [tensor, made] : llvm::zip_equal(node.results, node.plan.results))
    tensor->made = made;
}

OpSharding Propagation::bestPlan(FlowNode &node, function_ref<double(const OpSharding &)> penalty) {
  auto scoreOf = [&](const OpSharding &plan) {
    Score total = score(node, plan, Sweep::Forward);
    total.bytes += penalty(plan);
    total.bytesBehind = 0;
    return total;
  };
  countNeeds(node, -1);
  auto [plan, best] = searchFor(node, Sweep::Forward).best(scoreOf);
  const bool isBetter = best < scoreOf(node.plan);
  countNeeds(node, 1);
  return isBetter ? std::move(plan) : node.plan;
}

SmallVector<OpSharding, 0> Propagation::alternatives(const FlowNode &node) {
  auto shardingsOf = [](const OpSharding &plan) {
    return llvm::concat<const ShardingAttr>(plan.operands, plan.results);
  };
  ShardingSearch search = searchFor(node, Sweep::Forward);
  for (auto [number, sharding] : llvm::enumerate(shardingsOf(node.plan)))
    if (sharding)
      search.suggest(number, sharding);
  search.suggestEveryCut();
  // The search ends by trying each change of one axis in its best plan, which here is the node's.
  SmallVector<OpSharding, 0> found;
  search.best([&](const OpSharding &plan) {
    llvm::SmallBitVector axes(grid.axes());
    for (auto [own, other] : llvm::zip_equal(shardingsOf(node.plan), shardingsOf(plan)))
      for (int64_t axis = 0; own != other && axis < grid.axes(); ++axis)
        if (own.getValue().placements[axis] != other.getValue().placements[axis])
          axes.set(axis);
    if (axes.any() && llvm::none_of(found, std::bind_front(&OpSharding::isLike, &plan)))
      found.push_back(plan);
    return Score{static_cast<double>(axes.count())};
  });
  return found;
}

bool Propagation::decide(FlowNode &node, Sweep kind) {
  countNeeds(node, -1);
  const bool isFirst = kind == Sweep::First;
  const std::optional<Score> current =
      isFirst ? std::nullopt : std::optional(score(node, node.plan, kind));
  bool changed = false;
  if (!current || *current > Score{.redundancy = 1}) {
    ShardingSearch search = searchFor(node, kind);
    auto [plan, best] =
        search.best([&](const OpSharding &plan) { return score(node, plan, kind); });
    if (!current || best < *current) {
      changed = plan.results != node.plan.results;
      improved |= current && std::tie(best.bytes, best.redundancy) <
                                 std::tie(current->bytes, current->redundancy);
      node.plan = std::move(plan);
      node.isFromWave = false;
    }
  }
  countNeeds(node, 1);
  for (auto [tensor, made] : llvm::zip_equal(node.results, node.plan.results))
    tensor->made = made;
  if (isFirst && node.rule.resultFollows && !node.operands[*node.rule.resultFollows]->uniform)
    node.results.front()->made = followed(node);
  return changed;
}

ShardingAttr Propagation::followed(const FlowNode &node) const {
  const unsigned number = *node.rule.resultFollows;
  const ShardingRule::Tensor &operand = node.rule.operands[number], &result = node.rule.results[0];
  Sharding sharding = node.operands[number]->made.getValue();
  auto cutsWindow = [&](const Placement &cut) {
    return cut.isCut() && operand.dims[cut.dim].slides;
  };
  if (operand.source && llvm::none_of(sharding.placements, cutsWindow))
    return node.plan.results[0];
  for (auto [placement, computed, ranks] : llvm::zip_equal(
           sharding.placements, node.plan.results[0].getValue().placements, grid.sizes())) {
    const ShardingRule::Dim dim =
        placement.isCut() ? operand.dims[placement.dim] : ShardingRule::Dim();
    const auto *found = llvm::find_if(result.dims, [&](const ShardingRule::Dim &other) {
      return dim.factor && other.factor == dim.factor;
    });
    if (found != result.dims.end()) {
      const int64_t extent = operand.type.getDimSize(placement.dim);
      if (*found != dim || extent != result.type.getDimSize(found - result.dims.begin()))
        placement =
            cutOfFactor(placement, ranks, dim, extent, node.rule.factors[*dim.factor].extent);
      placement.dim = found - result.dims.begin();
    } else if (!placement.isRoot() && !(placement.isCut() && node.rule.keepsOtherCuts)) {
      const bool staysCut = node.rule.keepsOtherCuts && computed.isCut() &&
                            !operand.has(*result.dims[computed.dim].factor);
      placement = computed.isPartial() ? computed
                  : staysCut           ? Placement::shard(computed.dim)
                                       : Placement();
    }
  }
  return grid.canonical(std::move(sharding), result.type);
}

ShardingAttr Propagation::placeResult(Value value, ShardingAttr stated) const {
  const FlowTensor &tensor = graph_.tensorOf(value);
  // A result is left pending only where that was asked for.
  if (!stated)
    return value.getDefiningOp<RedistributeOp>() ? tensor.made
                                                 : grid.resolved(tensor.made, tensor.type);
  Sharding sharding = stated.getValue();
  for (auto [placement, found] :
       llvm::zip_equal(sharding.placements, tensor.made.getValue().placements))
    if (placement.openSizes && found.cuts(placement.dim))
      placement.sizes = found.sizes;
  return grid.canonical(std::move(sharding), tensor.type);
}

double Propagation::bytesToMeet(const FlowTensor &tensor, ShardingAttr made, ShardingAttr need,
                                size_t earlierNeeds) {
  double bytes = costs.bytes(tensor.type, made, need);
  bool isCopy = made != need;
  for (auto [place, other] : llvm::enumerate(ArrayRef(tensor.needs).take_front(earlierNeeds))) {
    isCopy &= other.first != need;
    if (bytes > 0 && (place < mostSources || other.first == need))
      bytes = std::min(bytes, costs.bytes(tensor.type, other.first, need));
  }
  return bytes * tensor.repeats +
         (isCopy && memoryWeight > 0 ? memoryWeight * grid.mostBytes(tensor.type, need) : 0);
}

double Propagation::bytesToMeetAll(const FlowTensor &tensor, ShardingAttr made) {
  double bytes = 0;
  for (auto [place, need] : llvm::enumerate(tensor.needs))
    bytes += bytesToMeet(tensor, made, need.first, std::min(place, mostSources));
  return bytes;
}

double Propagation::bytesWithin(const FlowNode &node, const OpSharding &plan) {
  double bytes = node.rule.exchangedBytes ? node.rule.exchangedBytes(grid, plan) * node.repeats : 0;
  if (memoryWeight > 0)
    for (auto [tensor, made] : llvm::zip_equal(node.results, plan.results))
      bytes += memoryWeight * grid.mostBytes(tensor->type, made);
  return bytes;
}

Score Propagation::score(const FlowNode &node, const OpSharding &plan, Sweep kind) {
  const bool isFirst = kind == Sweep::First;
  Score score{.redundancy = plan.redundancy};
  double before = 0, after = 0;
  llvm::SmallDenseSet<std::pair<const FlowTensor *, Attribute>, 4> met;
  for (auto [tensor, need] : llvm::zip_equal(node.operands, plan.operands)) {
    if (!tensor || tensor->uniform || !tensor->made || !met.insert({tensor, need}).second)
      continue;
    const bool resolvedAnyway =
        isFirst && tensor->getsResolved && need.getValue().pendingAxes().empty();
    before += bytesToMeet(*tensor,
                          resolvedAnyway ? grid.resolved(tensor->made, tensor->type) : tensor->made,
                          need, tensor->needs.size());
    score.conversions += !isFirst && startsTerms(tensor->made, need);
  }
  // The first sweep knows no users yet, only that a pending reduction will have to be finished.
  for (auto [tensor, made] : llvm::zip_equal(node.results, plan.results))
    after +=
        !isFirst ? bytesToMeetAll(*tensor, made)
        : tensor != node.results.front()
            ? 0
            : tensor->repeats * costs.bytes(tensor->type, made, grid.resolved(made, tensor->type));
  score.bytes = before + bytesWithin(node, plan) + after;
  score.bytesBehind = kind == Sweep::Backward ? after : before;
  return score;
}

NamedAttrList withSharding(DictionaryAttr attributes, ShardingAttr found) {
  NamedAttrList list(attributes);
  auto stated = cast_if_present<ShardingAttr>(list.get(attr::sharding));
  if (!stated || llvm::any_of(stated.getValue().placements, std::mem_fn(&Placement::openSizes)))
    list.set(attr::sharding, found);
  return list;
}

FailureOr<MeshOp> meshToPropagateOn(func::FuncOp function) {
  FailureOr<MeshOp> mesh = requireMesh(function);
  if (failed(mesh) || failed(requireStaticMesh(*mesh)))
    return failure();
  if (perRankMesh(function))
    return MeshOp();
  if (failed(requireTensorSignature(function, "can be partitioned")) ||
      failed(requireStaticTypes(function, "shard-bind")))
    return failure();
  return mesh;
}

} // namespace shardroute
