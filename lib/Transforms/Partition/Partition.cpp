#include "Partition/Explanation.h"
#include "Partition/FlatBags.h"
#include "Partition/Moves.h"
#include "Partition/Propagation.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_PARTITIONPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Builds a function's per-rank body beside its old one, and then drops the old one.
class Partitioner {
public:
  Partitioner(func::FuncOp function, MeshOp mesh, const PartitionPassOptions &options)
      : function(function), grid(mesh), costs(grid), propagation(grid, costs, function),
        graph(propagation.graph()), builder(grid),
        explanation(grid, options.explain, options.noImplicitGather),
        memoryWeight(options.memoryWeight) {}

  LogicalResult run() {
    propagation.settle(memoryWeight);
    Block &whole = function.front();
    // Ops of the dialect look at this when they are built.
    function->setAttr(attr::perRank, grid.replicated().getMesh());
    builder.createBlock(&function.getBody(), function.getBody().end());
    for (BlockArgument argument : whole.getArguments())
      partitionArgument(argument);
    editArgumentAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
      const Value argument = whole.getArgument(number);
      attributes = placed(function.getArgAttrDict(number), argument, madeOf(argument));
    });
    partitionBody(whole);
    partitionReturn(whole.getTerminator());
    whole.erase();
    updateFunctionType(function);
    return failure(explanation.hasRefused());
  }

private:
  /// The ranks' parts of a value under one sharding.
  struct Parts {
    ShardingAttr sharding;
    Value local;
  };

  static RankedTensorType typeOf(Value value) {
    return dyn_cast<RankedTensorType>(value.getType());
  }

  /// Redistributing is put off until a user needs the value, and starts from where it was computed.
  static Value origin(Value value) {
    while (auto redistribute = value.getDefiningOp<RedistributeOp>())
      value = redistribute.getInput();
    return value;
  }

  /// Null for a scalar.
  ShardingAttr madeOf(Value value) const {
    return typeOf(value) ? graph.tensorOf(value).made : nullptr;
  }

  Type localType(Value value) {
    return typeOf(value) ? grid.localType(typeOf(value), madeOf(value)) : value.getType();
  }

  void define(ValueRange values, ValueRange locals) {
    for (auto [value, local] : llvm::zip_equal(values, locals))
      parts[value] = {{madeOf(value), local}};
  }

  Value makeUniform(Value value, ShardingAttr sharding) {
    auto fill = value.getDefiningOp<linalg::FillOp>();
    if (!fill)
      return builder.uniform(typeOf(value), sharding);
    // Terms that all have the value give it back, unless they add up.
    const bool addsUp =
        sharding.getValue().pendingReduction() == Reduction::Sum && !isConstantZero(fill.value());
    const ShardingAttr filled = addsUp ? grid.resolved(sharding, typeOf(value)) : sharding;
    Value local = builder.uniform(typeOf(value), filled, localValue(fill.value()));
    return buildMove(builder, typeOf(value), local, filled, sharding);
  }

  Value localValue(Value wanted, ShardingAttr sharding = {}) {
    Value value = origin(wanted);
    RankedTensorType type = typeOf(value);
    if (!type)
      return parts.at(value).front().local;
    std::optional<Parts> nearest;
    for (Parts known : parts.lookup(value)) {
      if (!known.local.getParentRegion()->isAncestor(builder.getBlock()->getParent()))
        continue;
      if (known.sharding == sharding)
        return known.local;
      if (!nearest || costs.bytes(type, known.sharding, sharding) <
                          costs.bytes(type, nearest->sharding, sharding))
        nearest = known;
    }
    Value local;
    if (isUniform(value)) {
      local = makeUniform(value, sharding);
    } else {
      local = buildMove(builder, type, nearest->local, nearest->sharding, sharding);
      explanation.moved(builder.getLoc(), type, nearest->sharding, sharding,
                        costs.bytes(type, nearest->sharding, sharding));
    }
    parts[value].push_back({sharding, local});
    return local;
  }

  /// The values, each under the sharding of its counterpart.
  SmallVector<Value> placedLike(ValueRange values, ValueRange counterparts) {
    SmallVector<Value> locals;
    for (auto [value, counterpart] : llvm::zip_equal(values, counterparts))
      locals.push_back(localValue(value, madeOf(counterpart)));
    return locals;
  }

  /// The attributes that tell a caller which part of which tensor a local type stands for.
  NamedAttrList placed(DictionaryAttr attributes, Value whole, ShardingAttr sharding) {
    NamedAttrList list = withSharding(attributes, sharding);
    list.set(attr::wholeShape, builder.getDenseI64ArrayAttr(typeOf(whole).getShape()));
    return list;
  }

  static StringRef reasonFor(DictionaryAttr attributes, StringRef unstated) {
    if (!attributes || !attributes.contains(attr::sharding))
      return unstated;
    return attributes.contains(attr::adjointOf) ? "like the value whose adjoint it is"
                                                : "as stated";
  }

  void partitionArgument(BlockArgument argument) {
    const unsigned number = argument.getArgNumber();
    explanation.placed(argument.getLoc(), "argument " + Twine(number), argument.getType(),
                       madeOf(argument), reasonFor(function.getArgAttrDict(number), "by default"));
    define(argument, builder.getBlock()->addArgument(localType(argument), argument.getLoc()));
  }

  void partitionReturn(Operation *op) {
    builder.setLoc(op->getLoc());
    SmallVector<Value> results;
    for (auto [number, value] : llvm::enumerate(op->getOperands())) {
      const ShardingAttr sharding = propagation.resultSharding(number);
      results.push_back(localValue(value, sharding));
      explanation.placed(op->getLoc(), "result " + Twine(number), value.getType(), sharding,
                         reasonFor(function.getResultAttrDict(number), "from the arguments"));
    }
    editResultAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
      attributes = placed(function.getResultAttrDict(number), op->getOperand(number),
                          propagation.resultSharding(number));
    });
    func::ReturnOp::create(builder, results);
  }

  void partitionBody(Block &block) {
    for (Operation &op : block.without_terminator()) {
      builder.setLoc(op.getLoc());
      if (auto redistribute = dyn_cast<RedistributeOp>(op))
        explanation.computed(&op, redistribute.getType(), madeOf(redistribute), "as stated");
      else if (isa<scf::ForOp, scf::IfOp>(op))
        partitionControl(&op);
      else if (auto call = dyn_cast<CallPerRankOp>(op))
        inlineCall(call);
      else if (!graph.skips(&op))
        partitionOp(&op);
    }
  }

  void inlineCall(CallPerRankOp call) {
    Block &body = calleeOf(call).front();
    IRMapping mapping;
    for (auto [input, stated, argument] :
         llvm::zip_equal(call.getInputs(), call.getInputShardings(), body.getArguments())) {
      Value local = localValue(input, grid.canonical(cast<ShardingAttr>(stated), typeOf(input)));
      mapping.map(argument, builder.castTo(argument.getType(), local));
    }
    for (Operation &op : body.without_terminator())
      builder.clone(op, mapping);
    for (auto [result, returned] :
         llvm::zip_equal(call.getResults(), body.getTerminator()->getOperands())) {
      define(result, builder.castTo(localType(result), mapping.lookup(returned)));
      explanation.computed(call, result.getType(), madeOf(result), "as stated");
    }
  }

  void partitionControl(Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands().drop_back(loop ? op->getNumResults() : 0))
      operands.push_back(localValue(operand));
    if (loop)
      operands.append(placedLike(loop.getInitArgs(), loop.getResults()));
    Operation *copy = builder.cloneWithoutRegions(*op);
    copy->setOperands(operands);
    for (auto [result, local] : llvm::zip_equal(op->getResults(), copy->getResults())) {
      local.setType(localType(result));
      if (const FlowNode *node = graph.nodeOf(result))
        explanation.planned(*node);
    }
    for (auto [region, localRegion] : llvm::zip_equal(op->getRegions(), copy->getRegions())) {
      if (region.empty())
        continue;
      OpBuilder::InsertionGuard guard(builder);
      Block *body = builder.createBlock(&localRegion);
      for (BlockArgument argument : region.getArguments())
        define(argument, body->addArgument(localType(argument), argument.getLoc()));
      partitionBody(region.front());
      Operation *yield = region.front().getTerminator();
      builder.setLoc(yield->getLoc());
      scf::YieldOp::create(builder, placedLike(yield->getOperands(), op->getResults()));
    }
    define(op->getResults(), copy->getResults());
  }

  Value wholeValue(Operation *op, Value value, StringRef reason) {
    if (typeOf(value))
      explanation.neededWhole(op, graph.tensorOf(value), reason);
    return localValue(value, grid.replicated());
  }

  /// Whether a source differs from what is needed only along its windows. One exchange then gets
  /// both the halos and the rest.
  bool servesWindows(const ShardingRule::Tensor &described, ShardingAttr need) const {
    auto elsewhere = [&](ShardingAttr sharding) {
      Shape axes;
      for (auto [axis, placement] : llvm::enumerate(sharding.getValue().placements))
        if (placement.isCut() && described.dims[placement.dim].slides)
          axes.push_back(static_cast<int64_t>(axis));
      return grid.replicatedAlong(axes, sharding, described.type);
    };
    for (auto [number, dim] : llvm::enumerate(described.dims))
      if (dim.slides && madeOf(described.source).getValue().hashes(static_cast<int64_t>(number)))
        return false;
    return !isUniform(origin(described.source)) &&
           elsewhere(madeOf(described.source)) == elsewhere(need);
  }

  void partitionOp(Operation *op) {
    const FlowNode *node = op->getNumResults() ? graph.nodeOf(op->getResult(0)) : nullptr;
    IRMapping mapping;
    for (Value captured : capturesOf(op))
      mapping.map(captured, wholeValue(op, captured, "reads a tensor within its body"));
    if (!node) {
      for (Value operand : op->getOperands())
        if (!mapping.contains(operand))
          mapping.map(operand, wholeValue(op, operand, "has no sharding rule"));
      define(op->getResults(), builder.clone(*op, mapping)->getResults());
      for (Value result : llvm::make_filter_range(op->getResults(), typeOf))
        explanation.computed(op, result.getType(), grid.replicated(),
                             "since it has no sharding rule");
      return;
    }

    OpSharding plan = node->plan;
    LocalOp local{builder, op, node->rule, plan, {}, {}, mapping};
    for (auto [operand, described, sharding] :
         llvm::zip_equal(op->getOperands(), node->rule.operands, plan.operands)) {
      if (described.source && servesWindows(described, sharding))
        sharding = madeOf(described.source);
      local.operands.push_back(
          described.type && described.unread
              ? builder.uniform(described.type, sharding)
              : localValue(described.source ? described.source : operand, sharding));
      if (!described.type)
        mapping.map(operand, local.operands.back());
    }
    for (Value result : op->getResults())
      local.resultTypes.push_back(localType(result));
    define(op->getResults(),
           (node->rule.build ? node->rule.build(local) : LocalResults(local.clone())).values);
    explanation.reviewOperands(*node);
    explanation.planned(*node);
  }

  func::FuncOp function;
  Grid grid;
  MoveCosts costs;
  Propagation propagation;
  const FlowGraph &graph;
  PartBuilder builder;
  Explanation explanation;
  double memoryWeight;
  /// The first entry is where the value was computed.
  DenseMap<Value, SmallVector<Parts, 1>> parts;
};

struct PartitionPass : impl::PartitionPassBase<PartitionPass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::SetVector<Operation *> callees;
    getOperation().walk([&](CallPerRankOp call) { callees.insert(calleeOf(call)); });
    if (failed(forEachFunction(getOperation(), [&](func::FuncOp function) -> LogicalResult {
          FailureOr<MeshOp> mesh = meshToPropagateOn(function);
          if (failed(mesh) || !*mesh)
            return mesh;
          exposeRules(function);
          keepFlatIndicesCut(function, *mesh);
          return Partitioner(function, *mesh, {explain, noImplicitGather, memoryWeight}).run();
        })))
      return signalPassFailure();
    for (Operation *callee : callees)
      if (cast<func::FuncOp>(callee).isPrivate() &&
          SymbolTable::symbolKnownUseEmpty(callee, getOperation()))
        callee->erase();
  }
};

} // namespace
} // namespace shardroute
