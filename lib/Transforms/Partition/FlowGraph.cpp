#include "Partition/FlowGraph.h"

#include <mlir/IR/Iterators.h>

using namespace mlir;

namespace shardroute {
namespace {

/// For a loop whose bounds are not constants.
constexpr double typicalTrips = 8;

bool isTensor(Value value) { return isa<RankedTensorType>(value.getType()); }

bool canTakeTerms(const ShardingRule &rule, unsigned operand) {
  llvm::SmallBitVector few(rule.operands.size()), all(rule.operands.size());
  for (auto [number, tensor] : llvm::enumerate(rule.operands)) {
    all[number] = tensor.type && !tensor.unread;
    few[number] = number == operand || (all[number] && tensor.reduction);
  }
  auto keeps = [&](Reduction reduction) {
    return rule.isLinear(few, reduction) || rule.isLinear(all, reduction);
  };
  return rule.isLinear && (keeps(Reduction::Sum) || keeps(Reduction::Max) || keeps(Reduction::Min));
}

} // namespace

void FlowTensor::need(ShardingAttr sharding, int count) {
  auto *found = llvm::find_if(needs, [&](const auto &need) { return need.first == sharding; });
  if (found == needs.end())
    found = &needs.emplace_back(sharding, 0);
  found->second += count;
  if (found->second == 0)
    needs.erase(found);
}

FlowGraph::FlowGraph(Grid &grid, func::FuncOp function) : grid(grid) {
  for (BlockArgument argument : function.getArguments()) {
    auto stated = function.getArgAttrOfType<ShardingAttr>(argument.getArgNumber(), attr::sharding);
    add(argument, 1, grid.canonical(stated, cast<RankedTensorType>(argument.getType())));
  }
  findBypassed(function);
  addBlock(function.front(), 1);
  for (FlowNode &node : nodes) {
    for (FlowTensor *operand : node.operands)
      if (operand && (operand->users.empty() || operand->users.back() != &node))
        operand->users.push_back(&node);
    for (FlowTensor *result : node.results)
      result->maker = &node;
  }
}

void FlowGraph::findBypassed(func::FuncOp function) {
  DenseSet<OpOperand *> unread;
  DenseSet<Value> sources;
  function.walk<WalkOrder::PreOrder, ReverseIterator>([&](Operation *op) {
    auto isView = [](Operation *maker) {
      return isa_and_nonnull<tensor::PadOp, tensor::ExtractSliceOp>(maker);
    };
    if (isView(op)) {
      if (!sources.contains(op->getResult(0)) &&
          llvm::all_of(op->getUses(), [&](OpOperand &use) { return unread.contains(&use); })) {
        bypassed.insert(op);
        unread.insert(&op->getOpOperand(0));
      }
      return;
    }
    if (llvm::none_of(op->getOperands(),
                      [&](Value value) { return isView(value.getDefiningOp()); }))
      return;
    const std::optional<ShardingRule> rule = ruleOf(op);
    for (auto [use, described] :
         llvm::zip(op->getOpOperands(),
                   rule ? ArrayRef(rule->operands) : ArrayRef<ShardingRule::Tensor>())) {
      if (described.source || described.unread)
        unread.insert(&use);
      if (described.source)
        sources.insert(described.source);
    }
  });
}

bool FlowGraph::skips(Operation *op) const {
  return bypassed.contains(op) || (op->getNumResults() == 1 && isUniform(op->getResult(0)));
}

FlowTensor &FlowGraph::add(Value value, double repeats, ShardingAttr made) {
  FlowTensor &tensor = tensors.emplace_back(cast<RankedTensorType>(value.getType()), made);
  tensor.repeats = repeats;
  tensorsByValue[value] = &tensor;
  return tensor;
}

FlowNode &FlowGraph::addNode(Value anchor, ShardingRule rule, double repeats) {
  FlowNode &node = nodes.emplace_back(anchor, std::move(rule));
  node.repeats = repeats;
  nodesByValue[anchor] = &node;
  return node;
}

/// The value comes from either of two places, which must agree.
FlowNode &FlowGraph::addPassage(Value result, double repeats) {
  Type type = result.getType();
  ShardingRule rule = ShardingRule::alike({type, type}, {type});
  rule.isLinear = [](const llvm::SmallBitVector &terms, Reduction) { return terms.all(); };
  FlowNode &node = addNode(result, std::move(rule), repeats);
  node.results = {&add(result, repeats)};
  return node;
}

void FlowGraph::connect(FlowNode &node, Value operand) {
  const unsigned number = node.operands.size();
  const ShardingRule::Tensor &described = node.rule.operands[number];
  const bool isRead = isTensor(operand) && !described.unread;
  FlowTensor *tensor = node.operands.emplace_back(
      isRead ? &tensorOf(described.source ? described.source : operand) : nullptr);
  if (tensor && !tensor->uniform && !tensor->getsResolved)
    tensor->getsResolved = !canTakeTerms(node.rule, number);
}

void FlowGraph::needWhole(Value value) {
  if (isTensor(value))
    tensorOf(value).need(grid.replicated());
}

void FlowGraph::addBlock(Block &block, double repeats) {
  for (Operation &op : block.without_terminator())
    addOp(&op, repeats);
}

void FlowGraph::addOp(Operation *op, double repeats) {
  if (bypassed.contains(op))
    return;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return addLoop(loop, repeats);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return addBranch(branch, repeats);
  if (auto redistribute = dyn_cast<RedistributeOp>(op)) {
    const ShardingAttr target = grid.canonical(redistribute.getSharding(), redistribute.getType());
    tensorOf(redistribute.getInput()).need(target);
    add(redistribute, repeats, target);
    return;
  }
  if (auto call = dyn_cast<CallPerRankOp>(op))
    return addCall(call, repeats);
  if (op->getNumResults() == 1 && isUniform(op->getResult(0))) {
    add(op->getResult(0), repeats, grid.replicated()).uniform = true;
    return;
  }

  for (Value captured : capturesOf(op))
    needWhole(captured);
  std::optional<ShardingRule> rule = ruleOf(op);
  if (!rule) {
    for (Value operand : op->getOperands())
      needWhole(operand);
    for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
      add(result, repeats, grid.replicated());
    return;
  }
  FlowNode &node = addNode(op->getResult(0), std::move(*rule), repeats);
  for (Value operand : op->getOperands())
    connect(node, operand);
  for (Value result : op->getResults())
    node.results.push_back(&add(result, repeats));
}

void FlowGraph::addCall(CallPerRankOp call, double repeats) {
  auto canonical = [&](Value value, Attribute stated) {
    return grid.canonical(cast<ShardingAttr>(stated), cast<RankedTensorType>(value.getType()));
  };
  for (auto [input, stated] : llvm::zip_equal(call.getInputs(), call.getInputShardings()))
    tensorOf(input).need(canonical(input, stated));
  for (auto [result, stated] : llvm::zip_equal(call.getResults(), call.getResultShardings()))
    add(result, repeats, canonical(result, stated));
}

void FlowGraph::addLoop(scf::ForOp loop, double repeats) {
  hasLoops = true;
  const std::optional<APInt> trips = loop.getStaticTripCount();
  const double inside = repeats * (trips ? std::max(trips->roundToDouble(), 1.0) : typicalTrips);
  SmallVector<std::pair<FlowNode *, Value>> carried;
  for (auto [init, argument, yielded, result] :
       llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(),
                       loop.getResults())) {
    if (!isTensor(result))
      continue;
    FlowNode &node = addPassage(result, repeats);
    node.rule.results.push_back(node.rule.results.front());
    node.results.push_back(&add(argument, inside));
    connect(node, init);
    carried.emplace_back(&node, yielded);
  }
  addBlock(*loop.getBody(), inside);
  for (auto [node, yielded] : carried)
    connect(*node, yielded);
}

void FlowGraph::addBranch(scf::IfOp branch, double repeats) {
  for (Region &side : branch->getRegions())
    if (!side.empty())
      addBlock(side.front(), repeats);
  for (OpResult result : llvm::make_filter_range(branch.getResults(), isTensor)) {
    FlowNode &node = addPassage(result, repeats);
    for (scf::YieldOp yield : {branch.thenYield(), branch.elseYield()})
      connect(node, yield.getOperand(result.getResultNumber()));
  }
}

} // namespace shardroute
