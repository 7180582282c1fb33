// The rule of the ops that read or write a table at positions.

#include "Partition/Dealing.h"
#include "Partition/Renumber.h"
#include "Partition/Rules/Linearity.h"
#include "Partition/Rules/Rule.h"
#include "Support/FoldedAccess.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {
namespace {

using Kind = ShardingRule::Factor::Kind;

bool cutsAnyOf(ShardingAttr sharding, const Shape &axes) {
  return llvm::any_of(axes,
                      [&](int64_t axis) { return sharding.getValue().placements[axis].isCut(); });
}

Shape axesCutting(const Sharding &sharding, Span dims) {
  Shape axes;
  for (int64_t dim : llvm::seq(dims.start, dims.end()))
    llvm::append_range(axes, sharding.axesCutting(dim));
  return axes;
}

Shape ownersOf(IndexOpInterface op, const OpSharding &plan) {
  return axesCutting(plan.operands[0].getValue(), {op.getDim(), std::ssize(op.getIndices())});
}

ShardingAttr rowsSharding(IndexOpInterface op, const OpSharding &plan) {
  return op.getUpdates() ? plan.operands.back() : plan.results[0];
}

int64_t elementsOf(const Layout &layout, Span dims, int64_t rank) {
  return product(ArrayRef<int64_t>(layout.part(rank).shape()).slice(dims.start, dims.size));
}

/// For a table that is cut along an indexed dimension.
class RoutedFolding final : public FoldedAccess {
public:
  explicit RoutedFolding(const LocalOp &local)
      : FoldedAccess(local.builder, cast<IndexOpInterface>(local.op), local.operands),
        parts(local.builder), table(local.operandLayout(0)), index(local.operandLayout(1)),
        rows(parts.grid.layout(op.getRowsValue().getType(), rowsSharding(op, local.plan))),
        lineOwners(ownersOf(op, local.plan)),
        sharesIndex(!cutsAnyOf(rowsSharding(op, local.plan), lineOwners)) {
    Shape common = table.commonShape(ShapedType::kDynamic);
    common[op.getDim()] = 1;
    joinsGroups = op.isPerElement() && ShapedType::isDynamicShape(common);
    owners = joinsGroups ? axesCutting(table.sharding(), foldedDims) : lineOwners;
  }

private:
  SmallVector<OpFoldResult> tableExtents() override { return parts.extents(table); }
  SmallVector<OpFoldResult> rowsExtents() override { return parts.extents(rows); }
  OpFoldResult foldedExtent() override {
    return parts.byRank(owners, [&](int64_t rank) { return elementsOf(table, foldedDims, rank); });
  }

  Digit digitOf(ImplicitLocOpBuilder &inside, int64_t dim, Number row) override {
    if (op.isPerElement() && dim != op.getDim()) {
      if (!joinsGroups) {
        const Number extent = Number::of(inside, parts.extent(table, dim));
        return {{row.constant(0), extent, row}, extent};
      }
      row = wholeEntry(inside, dim, row);
    }
    return {placeOf(table, dim, row), row.constant(table.shape()[dim])};
  }

  Number wholeEntry(ImplicitLocOpBuilder &inside, int64_t dim, Number local) override {
    return wholePosition(parts, inside, rows, dim, local);
  }

  Number unlessRepeated(ImplicitLocOpBuilder &inside, Number position) override {
    if (!joinsGroups || !sharesIndex || !op.getUpdates())
      return position;
    const Number isLater =
        Number::of(inside, parts.byRank(lineOwners, [](int64_t rank) { return rank != 0; }));
    return isLater.ifBelow(position.constant(1), position, position.constant(ignored));
  }

  Positions shareable(Value positions) override {
    if (op.isPerElement() || foldedDims.size > 1)
      return folded(positions);
    return inOwnersOrder(parts, table, op.getDim(), index,
                         {operands[1], op.getWrap(), op.getIgnoreAttr()});
  }

  Value access(Value own, const Positions &positions, int64_t dim, Value updates,
               CombinerKind combiner) override {
    const DenseI64ArrayAttr owned =
        parts.table(owners, [&](int64_t rank) { return elementsOf(table, foldedDims, rank); });
    DenseI64ArrayAttr requests;
    if (joinsGroups || !sharesIndex ||
        (!updates && !cast<ShapedType>(positions.index.getType()).hasStaticShape()))
      requests =
          parts.table(owners, [&](int64_t rank) { return elementsOf(rows, entryDims, rank); });
    Value result = updates
                       ? shardroute::build<RoutedAddOp>(parts, own, positions.index, updates,
                                                        parts.axis(owners), dim, owned, requests,
                                                        positions.wrap, positions.ignore)
                       : shardroute::build<RoutedGatherOp>(parts, own, positions.index,
                                                           parts.axis(owners), dim, owned, requests,
                                                           positions.wrap, positions.ignore);
    stateCombiner(result.getDefiningOp(), combiner);
    describeRows(result.getDefiningOp(), table, foldedDims.start,
                 foldedDims.size > 1 || isHashed(rows), foldedDims.size);
    return result;
  }

  PartBuilder &parts;
  const Layout &table, &index, &rows;
  /// The axes that cut the indexed dimensions, and those along which rows are routed.
  Shape lineOwners, owners;
  bool sharesIndex;
  /// All groups of a routed op own equally many rows. If they hold different numbers of lines, they
  /// become one group, in which no rank asks another's.
  bool joinsGroups;
};

double exchangedBytes(IndexOpInterface op, Grid &grid, const OpSharding &plan) {
  const Shape owners = ownersOf(op, plan);
  if (owners.empty() || (op.getUpdates() && !cutsAnyOf(rowsSharding(op, plan), owners)))
    return 0;
  const auto ranks = static_cast<double>(RankGroups(grid.sizes(), owners).size());
  const RankedTensorType table = op.getTable().getType();
  const double rows = grid.mostBytes(op.getRowsValue().getType(), rowsSharding(op, plan));
  // No row need reach a rank twice from the same peer.
  const double all = grid.mostBytes(table, grid.replicatedAlong(owners, plan.operands[0], table));
  return std::min(rows, all) * (ranks - 1) / ranks;
}

Operation *buildIndexOp(const LocalOp &local) {
  auto op = cast<IndexOpInterface>(local.op);
  PartBuilder &builder = local.builder;
  const Layout &table = local.operandLayout(0), &index = local.operandLayout(1);
  const int64_t dim = op.getDim();
  const Shape owners = ownersOf(op, local.plan);
  if (owners.empty())
    return local.clone();
  if (!op.isPlain())
    return builder.castTo(local.resultTypes[0], RoutedFolding(local).build()).getDefiningOp();

  const DenseI64ArrayAttr rows =
      builder.table(owners, [&](int64_t rank) { return extentOf(table.part(rank).dims[dim]); });
  // An index that the owners share is added once. In a gather that only saves sending it, and
  // strategies need the count where the type does not give it.
  const bool adds = op.getUpdates() != nullptr;
  DenseI64ArrayAttr requests;
  if (cutsAnyOf(local.plan.operands[1], owners) ||
      (!adds && !cast<ShapedType>(local.operands[1].getType()).hasStaticShape()))
    requests =
        builder.table(owners, [&](int64_t rank) { return product(index.part(rank).shape()); });
  const Positions positions = inOwnersOrder(builder, table, dim, index,
                                            {local.operands[1], op.getWrap(), op.getIgnoreAttr()});
  if (adds) {
    auto routed = RoutedAddOp::create(builder, local.resultTypes[0], local.operands[0],
                                      positions.index, local.operands[2], builder.axis(owners), dim,
                                      rows, requests, positions.wrap, positions.ignore);
    stateCombiner(routed, *op.getCombiner());
    return describeRows(routed, table, dim, isHashed(index));
  }
  return describeRows(RoutedGatherOp::create(builder, local.resultTypes[0], local.operands[0],
                                             positions.index, builder.axis(owners), dim, rows,
                                             requests, positions.wrap, positions.ignore),
                      table, dim, isHashed(index));
}

} // namespace

bool isHashed(const Layout &layout) {
  return llvm::any_of(layout.sharding().placements, std::mem_fn(&Placement::isHashed));
}

Operation *describeRows(Operation *routed, const Layout &table, int64_t dim, bool isIndexFromLayout,
                        int64_t dims) {
  if (!isIndexFromLayout && table.sharding().hashes(dim) &&
      table.sharding().axesCutting(dim).size() == 1)
    routed->setAttr(attr::hashed, UnitAttr::get(routed->getContext()));
  Shape common = table.commonShape(ShapedType::kDynamic);
  std::fill_n(common.begin() + dim, dims, 1);
  if (ShapedType::isStaticShape(common))
    return routed;
  int64_t most = 0;
  for (int64_t rank : llvm::seq(table.ranks())) {
    Shape row = table.part(rank).shape();
    std::fill_n(row.begin() + dim, dims, 1);
    most = std::max(most, product(row));
  }
  routed->setAttr(attr::rowElements, Builder(routed).getI64IntegerAttr(most));
  return routed;
}

std::optional<ShardingRule> indexRule(Operation *any) {
  auto op = dyn_cast<IndexOpInterface>(any);
  if (!op)
    return std::nullopt;
  ShardingRule rule;
  auto addFactor = [&](int64_t extent, Kind kind) {
    rule.factors.push_back({extent, kind});
    return ShardingRule::Dim{rule.factors.size() - 1};
  };
  ShardingRule::Tensor table{op.getTable().getType()};
  const int64_t dim = op.getDim(), indices = std::ssize(op.getIndices());
  for (auto [number, extent] : llvm::zip(llvm::seq(table.type.getRank()), table.type.getShape()))
    table.dims.push_back(
        addFactor(extent, dim <= number && number < dim + indices ? Kind::Indexed : Kind::Plain));

  ShardingRule::Tensor rows{op.getRowsValue().getType(), table.dims};
  const Span entries = op.getEntryDims(), requests = op.isPerElement() ? Span{dim, 1} : entries;
  rows.dims.erase(rows.dims.begin() + dim, rows.dims.begin() + dim + indices);
  for (int64_t number : llvm::seq(requests.start, requests.end()))
    rows.dims.insert(rows.dims.begin() + number,
                     addFactor(rows.type.getDimSize(number), Kind::Request));

  rule.operands = {table};
  for (Value operand : op.getIndices()) {
    ShardingRule::Tensor index{cast<RankedTensorType>(operand.getType())};
    for (int64_t number = entries.end() - index.type.getRank();
         int64_t extent : index.type.getShape()) {
      index.dims.push_back(extent == rows.type.getDimSize(number) ? rows.dims[number]
                                                                  : ShardingRule::Dim());
      ++number;
    }
    rule.operands.push_back(index);
  }
  // A write has no `reduction`: terms left by cutting only its requests would each be narrowed.
  Value updates = op.getUpdates();
  if (updates)
    rule.operands.push_back(rows);
  rule.results = {updates ? table : rows};
  // Nobody has placed the index of a read that was written otherwise. A flip lies like its input.
  rule.keepsOtherCuts = op->hasAttr(attr::noWrap);
  auto counts = op.getIndex().getDefiningOp<linalg::GenericOp>();
  const bool permutes = rule.keepsOtherCuts && counts && counts.getNumDpsInputs() == 0 &&
                        indices == 1 && rows.type == table.type;
  rule.resultFollows = updates || permutes ? 0 : 1;
  rule.isLinear = [updates, combiner = op.getCombiner()](const llvm::SmallBitVector &terms,
                                                         Reduction reduction) {
    if (!updates)
      return terms[0] && terms.count() == 1;
    return terms[0] && terms[terms.size() - 1] && terms.count() == 2 &&
           combiner == static_cast<CombinerKind>(reduction) && !isNarrowFloat(updates.getType());
  };
  rule.exchangedBytes = std::bind_front(exchangedBytes, op);
  rule.build = buildIndexOp;
  return rule;
}

} // namespace shardroute
