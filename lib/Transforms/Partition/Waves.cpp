// A wave gives one op another plan, although that costs more, and has its neighbours follow, and
// then theirs, always where the mismatch costs most. As in the method of Kernighan and Lin, it
// keeps the steps up to the best total that it has passed.

#include "Partition/Waves.h"

#include <llvm/ADT/MapVector.h>

#include <map>

using namespace mlir;

namespace shardroute {
namespace {

constexpr int64_t mostStepsOfWave = 96, stepsOfAnyProgram = 4000, stepsPerNode = 32;
/// A tensor with more users does not take them along.
constexpr size_t mostUsers = 16;
/// How much more a move counts that a node could avoid by following the wave.
constexpr double pull = 1e6;
/// Work counts as the bytes of its results, and this many for each step of its loops. Otherwise,
/// repeating all work on every rank would often seem best.
constexpr double bytesPerStep = 1.0 / 64;

llvm::SmallSetVector<FlowTensor *, 4> tensorsOf(const FlowNode &node) {
  llvm::SmallSetVector<FlowTensor *, 4> tensors;
  for (FlowTensor *tensor : node.operands)
    if (tensor && !tensor->uniform)
      tensors.insert(tensor);
  tensors.insert_range(node.results);
  return tensors;
}

double bytesAround(Propagation &propagation, const FlowNode &node) {
  double bytes = propagation.bytesWithin(node, node.plan);
  for (const FlowTensor *tensor : tensorsOf(node))
    bytes += propagation.bytesOf(*tensor);
  return bytes;
}

class Wave {
public:
  Wave(Propagation &propagation, Grid &grid, MoveCosts &costs, int64_t &stepsLeft)
      : propagation(propagation), grid(grid), costs(costs), stepsLeft(stepsLeft) {}

  /// Returns whether anything has changed.
  bool run(FlowNode &start, OpSharding plan) {
    if (movesTable(start, plan))
      return false;
    change(start, std::move(plan));
    for (int64_t steps = 0; steps < mostStepsOfWave && stepsLeft > 0 && step(); ++steps)
      --stepsLeft;
    for (; earlier.size() > bestLength; earlier.pop_back())
      propagation.adopt(*earlier.back().first, earlier.back().second);
    for (FlowNode *node : llvm::make_first_range(earlier))
      node->isFromWave = true;
    return bestLength > 0;
  }

private:
  struct Border {
    FlowNode *node;
    FlowTensor *tensor;
  };

  /// The bytes of a routed op are those of the worst index, so the gain of moving its table is in
  /// doubt. The strategies decide that, since they know the backend and the workspace limit.
  /// There is no doubt if the index is as large as the table, as after a sort.
  static bool movesTable(const FlowNode &node, const OpSharding &plan) {
    const ArrayRef<ShardingRule::Tensor> operands = node.rule.operands;
    const ShardingRule::Tensor &table = operands.front();
    if (table.type && operands.size() > 1 && operands[1].type && table.type.getRank() > 1 &&
        operands[1].type.getShape() == table.type.getShape())
      return false;
    auto keepsOwners = [&](const Placement &before, const Placement &after) {
      const std::optional<unsigned> factor =
          before.isCut() ? table.dims[before.dim].factor : std::nullopt;
      return !factor || node.rule.factors[*factor].kind != ShardingRule::Factor::Kind::Indexed ||
             before == after;
    };
    return table.type && !llvm::all_of_zip(node.plan.operands[0].getValue().placements,
                                           plan.operands[0].getValue().placements, keepsOwners);
  }

  double workOf(const FlowNode &node) const {
    double work = bytesPerStep;
    for (const ShardingRule::Factor &factor : node.rule.factors)
      if (factor.kind != ShardingRule::Factor::Kind::Indexed)
        work *= static_cast<double>(factor.extent);
    work += static_cast<double>(byteSize(node.results.front()->type));
    return work * node.repeats * node.plan.redundancy / static_cast<double>(product(grid.sizes()));
  }

  void change(FlowNode &node, OpSharding plan) {
    for (FlowTensor *tensor : tensorsOf(node))
      if (!bytesAtFirst.contains(tensor))
        bytesAtFirst[tensor] = propagation.bytesOf(*tensor);
    earlier.insert({&node, node.plan});
    addedBytes -= bytesAround(propagation, node);
    addedWork -= workOf(node);
    propagation.adopt(node, std::move(plan));
    addedBytes += bytesAround(propagation, node);
    addedWork += workOf(node);
    if (const double total = addedBytes + addedWork; addedBytes <= -1 && total < bestTotal) {
      bestTotal = total;
      bestLength = earlier.size();
    }
    for (FlowTensor *tensor : tensorsOf(node)) {
      if (tensor->maker && tensor->maker != &node)
        borders.push_back({tensor->maker, tensor});
      for (FlowNode *user : tensor->users)
        if (user != &node && tensor->users.size() <= mostUsers)
          borders.push_back({user, tensor});
    }
  }

  /// The moves between the node and those that have changed, if it had that plan.
  double bytesToWave(const FlowNode &node, const OpSharding &plan) {
    double bytes = 0;
    for (auto [tensor, need] : llvm::zip_equal(node.operands, plan.operands))
      if (tensor && earlier.contains(tensor->maker))
        bytes += costs.bytes(tensor->type, tensor->made, need);
    for (auto [tensor, made] : llvm::zip_equal(node.results, plan.results))
      for (FlowNode *user : ArrayRef(tensor->users).take_front(mostUsers))
        if (earlier.contains(user))
          bytes += costs.bytes(
              tensor->type, made,
              user->plan.operands[llvm::find(user->operands, tensor) - user->operands.begin()]);
    return bytes;
  }

  /// A node at a border that costs no more than before is only asked whether it gains. Those go
  /// first, since they lower the total.
  bool step() {
    llvm::erase_if(borders, [&](const Border &border) { return earlier.contains(border.node); });
    if (borders.empty())
      return false;
    auto urgencyOf = [&](const Border &border) {
      const double added = propagation.bytesOf(*border.tensor) - bytesAtFirst.at(border.tensor);
      return added > 0 ? added : HUGE_VAL;
    };
    auto *next = std::ranges::max_element(borders, {}, urgencyOf);
    const bool follows = urgencyOf(*next) != HUGE_VAL;
    FlowNode &node = *next->node;
    borders.erase(next);
    OpSharding plan = propagation.bestPlan(node, [&](const OpSharding &candidate) {
      return movesTable(node, candidate) ? HUGE_VAL
             : follows                   ? pull * bytesToWave(node, candidate)
                                         : 0;
    });
    if (!plan.isLike(node.plan))
      change(node, std::move(plan));
    return true;
  }

  Propagation &propagation;
  Grid &grid;
  MoveCosts &costs;
  int64_t &stepsLeft;
  /// The nodes that have changed, with the plans that they had.
  llvm::MapVector<FlowNode *, OpSharding> earlier;
  DenseMap<FlowTensor *, double> bytesAtFirst;
  SmallVector<Border> borders;
  double addedBytes = 0, addedWork = 0, bestTotal = 0;
  size_t bestLength = 0;
};

/// Equal for the same op of layers that are alike.
llvm::hash_code situationOf(const FlowNode &node) {
  llvm::hash_code hash = hash_value(node.anchor.getDefiningOp()->getName());
  for (const FlowTensor *tensor : tensorsOf(node))
    hash = llvm::hash_combine(
        hash, Type(tensor->type), Attribute(tensor->made), tensor->users.size(),
        tensor->maker ? tensor->maker->anchor.getDefiningOp()->getName().getAsOpaquePointer()
                      : nullptr);
  for (ShardingAttr need : node.plan.operands)
    hash = llvm::hash_combine(hash, Attribute(need));
  return hash;
}

} // namespace

void improveInWaves(Propagation &propagation, Grid &grid, MoveCosts &costs,
                    std::deque<FlowNode> &nodes) {
  constexpr int mostFailures = 2, mostRounds = 3;
  int64_t stepsLeft = stepsOfAnyProgram + stepsPerNode * std::ssize(nodes);
  bool improved = true;
  for (int round = 0; std::exchange(improved, false) && round < mostRounds; ++round) {
    // The costliest first.
    std::multimap<double, FlowNode *, std::greater<>> starts;
    for (FlowNode &node : nodes)
      starts.emplace(bytesAround(propagation, node), &node);
    DenseMap<llvm::hash_code, int> failures;
    for (FlowNode *node : llvm::make_second_range(starts)) {
      int &failed = failures[situationOf(*node)];
      if (stepsLeft <= 0 || failed >= mostFailures || bytesAround(propagation, *node) == 0)
        continue;
      const bool gains = llvm::any_of(propagation.alternatives(*node), [&](const OpSharding &plan) {
        --stepsLeft;
        return stepsLeft > 0 && Wave(propagation, grid, costs, stepsLeft).run(*node, plan);
      });
      failed += !gains;
      improved |= gains;
    }
  }
}

} // namespace shardroute
