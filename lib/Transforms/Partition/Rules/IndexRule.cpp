// The rule of the gathers and of `index_add`.

#include "Partition/Renumber.h"
#include "Partition/Rules/Linearity.h"
#include "Partition/Rules/Rule.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {
namespace {

using Kind = ShardingRule::Factor::Kind;

bool cutsAnyOf(ShardingAttr sharding, const Shape &axes) {
  return llvm::any_of(axes,
                      [&](int64_t axis) { return sharding.getValue().placements[axis].isCut(); });
}

double exchangedBytes(IndexOpInterface op, Grid &grid, const OpSharding &plan) {
  const Shape owners = plan.operands[0].getValue().axesCutting(op.getDim());
  Value addends = op.getUpdates();
  if (owners.empty() || (addends && !cutsAnyOf(plan.operands[1], owners)))
    return 0;
  const auto ranks = static_cast<double>(RankGroups(grid.sizes(), owners).size());
  const RankedTensorType table = op.getTable().getType();
  const double rows =
      addends ? grid.mostBytes(cast<RankedTensorType>(addends.getType()), plan.operands[2])
              : grid.mostBytes(cast<RankedTensorType>(op->getResult(0).getType()), plan.results[0]);
  // No row need reach a rank twice from the same peer.
  const double all = grid.mostBytes(table, grid.replicatedAlong(owners, plan.operands[0], table));
  return std::min(rows, all) * (ranks - 1) / ranks;
}

Operation *buildIndexOp(const LocalOp &local) {
  auto op = cast<IndexOpInterface>(local.op);
  PartBuilder &builder = local.builder;
  const Layout &table = local.operandLayout(0), &index = local.operandLayout(1);
  const int64_t dim = op.getDim();
  const Shape owners = table.sharding().axesCutting(dim);
  if (owners.empty())
    return local.clone();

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
  if (adds)
    return describeRows(RoutedAddOp::create(builder, local.resultTypes[0], local.operands[0],
                                            positions.index, local.operands[2],
                                            builder.axis(owners), dim, rows, requests,
                                            positions.wrap, positions.ignore),
                        table, dim, isHashed(index));
  return describeRows(RoutedGatherOp::create(builder, local.resultTypes[0], local.operands[0],
                                             positions.index, builder.axis(owners), dim, rows,
                                             requests, positions.wrap, positions.ignore),
                      table, dim, isHashed(index));
}

} // namespace

bool isHashed(const Layout &layout) {
  return llvm::any_of(layout.sharding().placements, std::mem_fn(&Placement::isHashed));
}

Operation *describeRows(Operation *routed, const Layout &table, int64_t dim,
                        bool isIndexFromLayout) {
  if (!isIndexFromLayout && table.sharding().hashes(dim) &&
      table.sharding().axesCutting(dim).size() == 1)
    routed->setAttr(attr::hashed, UnitAttr::get(routed->getContext()));
  Shape common = table.commonShape(ShapedType::kDynamic);
  common[dim] = 1;
  if (ShapedType::isStaticShape(common))
    return routed;
  int64_t most = 0;
  for (int64_t rank : llvm::seq(table.ranks())) {
    Shape row = table.part(rank).shape();
    row[dim] = 1;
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
  auto describe = [&](RankedTensorType type, Kind kind) {
    ShardingRule::Tensor tensor{type};
    for (int64_t extent : type.getShape()) {
      tensor.dims.push_back({rule.factors.size()});
      rule.factors.push_back({extent, kind});
    }
    return tensor;
  };
  const ShardingRule::Tensor table = describe(op.getTable().getType(), Kind::Plain);
  const ShardingRule::Tensor index = describe(op.getIndex().getType(), Kind::Request);
  rule.factors[op.getDim()].kind = Kind::Indexed;
  Value addends = op.getUpdates();
  ShardingRule::Tensor rows{
      cast<RankedTensorType>((addends ? addends : op->getResult(0)).getType()), table.dims};
  rows.dims.insert(rows.dims.erase(rows.dims.begin() + op.getDim()), index.dims.begin(),
                   index.dims.end());

  // An add has no `reduction`: terms left by cutting only its requests would each be narrowed.
  rule.operands = {table, index};
  if (addends)
    rule.operands.push_back(rows);
  rule.results = {addends ? table : rows};
  rule.resultFollows = addends ? 0 : 1;
  rule.isLinear = [addends, combiner = op.getCombiner()](const llvm::SmallBitVector &terms,
                                                         Reduction reduction) {
    return terms[0] && !terms[1] &&
           (!addends || (terms[2] && reduction == combiner && !isNarrowFloat(addends.getType())));
  };
  rule.exchangedBytes = std::bind_front(exchangedBytes, op);
  rule.build = buildIndexOp;
  return rule;
}

} // namespace shardroute
