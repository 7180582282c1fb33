#include "Partition/Dealing.h"

#include "Partition/Renumber.h"
#include "Partition/Rules/Rule.h"
#include "shardroute/Core/Hashed.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>

using namespace mlir;

namespace shardroute {

Number wholePosition(PartBuilder &builder, ImplicitLocOpBuilder &inside, const Layout &layout,
                     int64_t dim, Number local) {
  const Shape axes = layout.sharding().axesCutting(dim);
  for (size_t depth = axes.size(); depth-- > 0;) {
    const int64_t axis = axes[depth], ranks = layout.mesh()[axis];
    // From the rank's coordinate, and the extent that the outer cuts have left it.
    auto byRank = [&](function_ref<int64_t(int64_t, int64_t)> number) {
      const OpFoldResult found = builder.byRank(axes, [&](int64_t rank) {
        const Shape here = layout.coordinates(rank);
        int64_t extent = layout.shape()[dim];
        for (int64_t outer : ArrayRef(axes).take_front(depth))
          extent = extentOf(layout.cut(outer, here[outer], extent));
        return number(here[axis], extent);
      });
      Value index = getValueOrCreateConstantIndexOp(builder, builder.getLoc(), found);
      return Number(inside, inside.createOrFold<arith::IndexCastOp>(inside.getI64Type(), index));
    };
    if (layout.sharding().placements[axis].isHashed()) {
      const Number owner = byRank([](int64_t coordinate, int64_t) { return coordinate; });
      const Number stripes = byRank([&](int64_t, int64_t extent) { return extent / ranks; });
      local = local.ifBelow(stripes, Dealer(ranks).positionOf(owner, local), local * ranks + owner);
      continue;
    }
    auto ofSpans = [&](function_ref<int64_t(Span, Span)> number) {
      return byRank([&](int64_t coordinate, int64_t extent) {
        const Spans kept = layout.cut(axis, coordinate, extent);
        return kept.empty() ? 0 : number(kept.front(), kept.back());
      });
    };
    local = local +
            local.ifBelow(ofSpans([](Span first, Span) { return first.size; }),
                          ofSpans([](Span first, Span) { return first.start; }),
                          ofSpans([](Span first, Span last) { return last.start - first.size; }));
  }
  // This changes nothing, but lets intervals prove that it stays in bounds.
  const Number last = local.constant(std::max<int64_t>(layout.shape()[dim] - 1, 0));
  return local.atLeast(local.constant(0)).atMost(last);
}

Value buildRedeal(PartBuilder &builder, RankedTensorType whole, Value local, ShardingAttr from,
                  ShardingAttr to, int64_t dim) {
  const Layout &before = builder.grid.layout(whole, from), &after = builder.grid.layout(whole, to);
  Value empty = tensor::EmptyOp::create(builder, builder.extent(after, dim), builder.getI64Type());
  auto index = linalg::GenericOp::create(builder, empty.getType(), ValueRange(), empty,
                                         builder.getDimIdentityMap(), utils::IteratorType::parallel,
                                         [](OpBuilder &, Location, ValueRange) {});
  index->setAttr(attr::invariant, builder.getUnitAttr());
  {
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(index);
    auto inside = ImplicitLocOpBuilder::atBlockEnd(builder.getLoc(), index.getBlock());
    const Number counter(inside, arith::IndexCastOp::create(inside, inside.getI64Type(),
                                                            linalg::IndexOp::create(inside, 0)));
    const Number position = wholePosition(builder, inside, after, dim, counter);
    linalg::YieldOp::create(inside, inOwnersOrder(before, dim, position).value());
  }

  const RankedTensorType type = builder.grid.localType(whole, to);
  const Shape owners = from.getValue().axesCutting(dim);
  if (owners.empty())
    return IndexSelectOp::create(builder, type, local, index.getResult(0), dim, nullptr);
  auto extentsOf = [&](const Layout &layout) {
    return builder.table(owners,
                         [&](int64_t rank) { return extentOf(layout.part(rank).dims[dim]); });
  };
  return describeRows(RoutedGatherOp::create(builder, type, local, index.getResult(0),
                                             builder.axis(owners), dim, extentsOf(before),
                                             extentsOf(after), /*wrap=*/false, nullptr),
                      before, dim, /*isIndexFromLayout=*/true)
      ->getResult(0);
}

} // namespace shardroute
