// The rule of `embedding_bag`, of its adjoint and of its probe.
//
//   (row, column), (bag, entry), (bag)          -> (bag, column)        with lengths
//   (row, column), (list, entry), (list, bound) -> (list bag, column)   with offsets for each row
//   (row, column), (entry), (bound)             -> (bag, column)        with a flat index
//
// The entries and the bounds are never cut. Which entries are in a bag depends on data, so this
// rule needs the whole of a flat index. FlatBags.cpp rewrites the ops for which that would cost too
// much.

#include "Partition/Moves.h"
#include "Partition/Renumber.h"
#include "Partition/Rules/Rule.h"

using namespace mlir;

namespace shardroute {
namespace {

using Kind = ShardingRule::Factor::Kind;

/// The number of an add's addends among its operands, and of a probe's probes.
constexpr unsigned addendsNumber = 2;

/// The operand that has a row for each bag, or null if that is the result.
Value givenRows(PoolingOpInterface op) {
  return op.getUpdates() ? op.getUpdates() : op.getProbes();
}

/// The sharding of the tensor that has a row for each bag.
ShardingAttr shardingOfBags(PoolingOpInterface op, const OpSharding &plan) {
  return givenRows(op) ? plan.operands[addendsNumber] : plan.results[0];
}

bool shareAnAxis(const Shape &axes, const Shape &others) {
  return llvm::any_of(axes, [&](int64_t axis) { return llvm::is_contained(others, axis); });
}

double exchangedBytes(PoolingOpInterface op, Grid &grid, const OpSharding &plan) {
  const Shape owners = plan.operands[0].getValue().axesCutting(0);
  const ShardingAttr bags = shardingOfBags(op, plan);
  const bool ownersDiffer = shareAnAxis(owners, bags.getValue().axesCutting(0));
  Value addends = op.getUpdates();
  if (owners.empty() || (addends && !ownersDiffer))
    return 0;
  const auto ranks = static_cast<double>(RankGroups(grid.sizes(), owners).size());
  const RankedTensorType index = op.getIndex().getType();
  const double pooled = grid.mostBytes(
      cast<RankedTensorType>((givenRows(op) ? givenRows(op) : op->getResult(0)).getType()), bags);
  // Sums travel in a type that is twice as wide, unless an option says otherwise.
  const bool widens = !addends && op.getPooling() != PoolingKind::Max &&
                      !op.getTable().getType().getElementType().isF64();
  const double terms = pooled * (widens ? 2 : 1);
  if (!ownersDiffer)
    return 2 * terms * (ranks - 1) / ranks;
  if (op.isFlat())
    return terms * (ranks - 1);
  const double rows =
      pooled * static_cast<double>(index.getDimSize(1)) / static_cast<double>(op.getBagsPerRow());
  // Assembling the table is a strategy too, so it stays cut until one is chosen. Ids are left out,
  // since they travel once for all trips of a loop.
  const RankedTensorType table = op.getTable().getType();
  const double all = grid.mostBytes(table, grid.replicatedAlong(owners, plan.operands[0], table));
  return std::min({terms * ranks, rows, all}) * (ranks - 1) / ranks;
}

class BagBuilder {
public:
  explicit BagBuilder(const LocalOp &local)
      : local(local), op(cast<PoolingOpInterface>(local.op)), builder(local.builder),
        table(local.operandLayout(0)), owners(table.sharding().axesCutting(0)),
        pooled(givenRows(op) ? local.operandLayout(addendsNumber) : local.resultLayout()),
        bagAxes(pooled.sharding().axesCutting(0)) {}

  Operation *build() {
    Value offsets = partOf(op.getOffsets());
    Type type = local.resultTypes[0];
    if (!op.isFlat() || bagAxes.empty())
      return build(type, offsets, shareAnAxis(owners, bagAxes));
    const bool bagsAreConsecutive = llvm::none_of(
        bagAxes, [&](int64_t axis) { return pooled.sharding().placements[axis].permutes(); });
    if (bagsAreConsecutive && bagAxes == owners)
      return build(type, offsets, /*ownersDiffer=*/true);
    if (bagsAreConsecutive && !shareAnAxis(owners, bagAxes))
      return build(type, ownOffsets(offsets), /*ownersDiffer=*/false);
    auto whole = cast<RankedTensorType>(op->getResult(0).getType());
    const ShardingAttr allBags =
        builder.grid.replicatedAlong(bagAxes, local.plan.results[0], whole);
    Operation *all = build(builder.grid.localType(whole, allBags), offsets, /*ownersDiffer=*/false);
    return buildMove(builder, whole, all->getResult(0), allBags, local.plan.results[0])
        .getDefiningOp();
  }

private:
  /// For the last operand that is this value, since those that may be absent come last.
  Value partOf(Value whole) const {
    for (unsigned number = op->getNumOperands(); whole && number-- > 0;)
      if (op->getOperand(number) == whole)
        return local.operands[number];
    return {};
  }

  Value ownOffsets(Value all) {
    auto bagsOf = [&](int64_t rank) {
      const Spans spans = pooled.part(rank).dims[0];
      return spans.empty() ? Span{0, 0} : spans.front();
    };
    const OpFoldResult first =
        builder.byRank(pooled, 0, [&](int64_t rank) { return bagsOf(rank).start; });
    const OpFoldResult count = builder.byRank(
        pooled, 0, [&](int64_t rank) { return bagsOf(rank).end() - bagsOf(rank).start + 1; });
    return tensor::ExtractSliceOp::create(builder, all, first, count,
                                          OpFoldResult(builder.getIndexAttr(1)));
  }

  Operation *build(Type type, Value offsets, bool ownersDiffer) {
    Value rows = local.operands[0], lengths = partOf(op.getLengths());
    Value weights = partOf(op.getWeights());
    Value addends = op.getUpdates() ? local.operands[addendsNumber] : Value();
    const Positions positions = inOwnersOrder(builder, table, 0, local.operandLayout(1),
                                              {local.operands[1], false, op.getIgnoreAttr()});
    Value probes = op.getProbes() ? local.operands[addendsNumber] : Value();
    if (owners.empty() && probes)
      return BagProbeOp::create(builder, type, op.getPooling(), rows, positions.index, probes,
                                lengths, offsets, positions.ignore);
    if (owners.empty() && addends)
      return EmbeddingBagAddOp::create(builder, type, op.getPooling(), rows, positions.index,
                                       addends, lengths, offsets, weights, positions.ignore);
    if (owners.empty())
      return EmbeddingBagOp::create(builder, type, op.getPooling(), rows, positions.index, lengths,
                                    offsets, weights, positions.ignore);
    auto extentsOf = [&](const Layout &layout) {
      return builder.table(owners,
                           [&](int64_t rank) { return extentOf(layout.part(rank).dims[0]); });
    };
    const DenseI64ArrayAttr bags = ownersDiffer ? extentsOf(pooled) : nullptr;
    if (probes)
      return describeRows(RoutedProbeOp::create(builder, type, op.getPooling(), rows,
                                                positions.index, probes, lengths, offsets,
                                                positions.ignore, builder.axis(owners),
                                                extentsOf(table), bags),
                          table, 0, isHashed(local.operandLayout(1)));
    if (addends)
      return describeRows(RoutedBagAddOp::create(builder, type, op.getPooling(), rows,
                                                 positions.index, addends, lengths, offsets,
                                                 weights, positions.ignore, builder.axis(owners),
                                                 extentsOf(table), bags),
                          table, 0, isHashed(local.operandLayout(1)));
    return describeRows(RoutedBagOp::create(builder, type, op.getPooling(), rows, positions.index,
                                            lengths, offsets, weights, positions.ignore,
                                            builder.axis(owners), extentsOf(table), bags),
                        table, 0, isHashed(local.operandLayout(1)));
  }

  const LocalOp &local;
  PoolingOpInterface op;
  PartBuilder &builder;
  const Layout &table;
  Shape owners;
  const Layout &pooled;
  Shape bagAxes;
};

} // namespace

std::optional<ShardingRule> bagRule(Operation *any) {
  if (!isa<EmbeddingBagOp, EmbeddingBagAddOp, BagProbeOp, BagEntriesOp>(any))
    return std::nullopt;
  auto op = cast<BagsOpInterface>(any);
  auto pooling = dyn_cast<PoolingOpInterface>(any);
  Value given = pooling ? givenRows(pooling) : Value();
  ShardingRule rule;
  auto addFactor = [&](int64_t extent, Kind kind = Kind::Plain) {
    rule.factors.push_back({extent, kind});
    return ShardingRule::Dim{rule.factors.size() - 1};
  };
  auto describe = [](Value tensor, ArrayRef<ShardingRule::Dim> dims) {
    return ShardingRule::Tensor{cast<RankedTensorType>(tensor.getType()), llvm::to_vector<4>(dims)};
  };

  const ArrayRef<int64_t> shape = op.getIndex().getType().getShape();
  const bool isFlat = op.isFlat(), isProbe = pooling && pooling.getProbes();
  const int64_t perRow = op.getBagsPerRow();
  // Owners that hold the whole index need all of its addends.
  const bool cutsBesideRows = pooling && !(isFlat && given);
  ShardingRule::Dim list, bag;
  if (isFlat ? !isProbe : perRow > 0) {
    list = bag =
        addFactor(isFlat ? perRow : shape[0], cutsBesideRows ? Kind::Request : Kind::Plain);
    bag.width = isFlat ? 1 : perRow;
  }
  const ShardingRule::Dim entry = isProbe ? ShardingRule::Dim() : addFactor(shape.back());
  const ShardingRule::Tensor index =
      isFlat ? describe(op.getIndex(), entry) : describe(op.getIndex(), {list, entry});
  rule.operands = {index};
  if (op.getLengths())
    rule.operands.push_back(describe(op.getLengths(), list));
  if (Value offsets = op.getOffsets())
    rule.operands.push_back(
        isFlat ? describe(offsets, isProbe ? ShardingRule::Dim() : addFactor(perRow + 1))
               : describe(offsets, {list, {}}));
  if (!pooling) {
    rule.results = {describe(any->getResult(0), index.dims), describe(any->getResult(1), bag)};
    return rule;
  }

  const ArrayRef<int64_t> rows = pooling.getTable().getType().getShape();
  const ShardingRule::Tensor table =
      describe(pooling.getTable(), {addFactor(rows[0], Kind::Indexed), addFactor(rows[1])});
  rule.operands.insert(rule.operands.begin(), table);
  if (given)
    rule.operands.insert(rule.operands.begin() + addendsNumber,
                         describe(given, {bag, table.dims[1]}));
  if (pooling.getWeights())
    rule.operands.push_back(describe(pooling.getWeights(), index.dims));
  if (pooling.getUpdates()) {
    rule.results = {table};
    rule.resultFollows = 0;
  } else if (isProbe && pooling.getPooling() == PoolingKind::Sum) {
    rule.results = {describe(any->getResult(0), index.dims)};
    rule.results[0].reduction = Reduction::Sum;
  } else {
    rule.results = {describe(any->getResult(0), {bag, table.dims[1]})};
    if (!isProbe && bag.width == 1)
      rule.resultFollows = 1;
  }
  rule.exchangedBytes = std::bind_front(exchangedBytes, pooling);
  rule.build = [](const LocalOp &local) { return BagBuilder(local).build(); };
  return rule;
}

} // namespace shardroute
