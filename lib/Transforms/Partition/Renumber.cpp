#include "Partition/Renumber.h"

#include "shardroute/Core/Hashed.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The inverse of `Placement::blockOf`, as code.
Place cutEvenly(const Place &outer, int64_t ranks, const Placement &cut) {
  const auto &[start, extent, row] = outer;
  const Number one = row.constant(1), blocks = row.constant(cut.blocksPerRank() * ranks);
  const Number size = ((extent + blocks - one) / blocks).atLeast(one), block = row / size;
  auto bound = [&](Number number) { return (number * size).atMost(extent); };
  auto sizeOf = [&](Number number) { return bound(number + one) - bound(number); };
  switch (cut.kind) {
  case Placement::Kind::Shard:
    return {start + bound(block), sizeOf(block), row - bound(block)};
  case Placement::Kind::Zigzag: {
    const Number first = block.atMost(blocks - one - block), second = blocks - one - first;
    const Number within = row - bound(block);
    return {start + bound(first) + extent - bound(second + one), sizeOf(first) + sizeOf(second),
            block.ifBelow(second, within, within + sizeOf(first))};
  }
  case Placement::Kind::Hashed: {
    const Number stripes = extent / blocks, stripe = row / blocks, rest = extent % blocks;
    const Number owner = stripe.ifBelow(stripes, Dealer(ranks).ownerOf(row), row % blocks);
    return {start + owner * stripes + owner.atMost(rest),
            owner.ifBelow(rest, stripes + one, stripes), stripe};
  }
  case Placement::Kind::Replicate:
  case Placement::Kind::Partial:
  case Placement::Kind::Root:
    break;
  }
  return outer;
}

class Renumbering {
public:
  Renumbering(const Layout &table, int64_t dim, Shape cuts, bool wrap)
      : table(table), rows(table.shape()[dim]), axes(std::move(cuts)), wrap(wrap), bounds{0, rows} {
    if (const Shape &sizes = table.sharding().placements[axes.front()].sizes; !sizes.empty()) {
      bounds = boundsOf(sizes);
      axes.erase(axes.begin());
    }
  }

  IntegerAttr ofConstant(ImplicitLocOpBuilder &builder, IntegerAttr constant) const {
    const Number position(builder, arith::ConstantOp::create(builder, constant));
    const int64_t given = constant.getInt(), row = wrap && given < 0 ? given + rows : given;
    const auto end = std::upper_bound(bounds.begin() + 1, bounds.end() - 1, row);
    matchPattern(renumber(position, position.constant(end[-1]), position.constant(*end)).value(),
                 m_Constant(&constant));
    return constant;
  }

  /// For a row that is known to be one.
  Place placeOfRow(Number row) const {
    Number start = row.constant(0), end = row.constant(rows);
    for (int64_t inner : ArrayRef(bounds).drop_front().drop_back()) {
      const Number bound = row.constant(inner);
      start = row.ifBelow(bound, start, bound);
      end = row.ifBelow(bound, end.atMost(bound), end);
    }
    return placeOf(row, start, end);
  }

  Value ofIndex(PartBuilder &builder, const Layout &layout, Value index) const {
    Value empty = tensor::EmptyOp::create(builder, builder.extents(layout), builder.getI64Type());
    SmallVector<Value> inputs = {index};
    const bool searches = bounds.size() > 2;
    if (searches)
      llvm::append_values(inputs, nearestBounds(builder, index, empty, /*above=*/false),
                          nearestBounds(builder, index, empty, /*above=*/true));
    auto body = [&](OpBuilder &nested, Location loc, ValueRange elements) {
      ImplicitLocOpBuilder inside(loc, nested);
      const Number position = Number::of(inside, elements[0]);
      const Number start = searches ? Number(inside, elements[1]) : position.constant(0);
      const Number end = searches ? Number(inside, elements[2]) : position.constant(rows);
      linalg::YieldOp::create(inside, renumber(position, start, end).value());
    };
    return linalg::MapOp::create(builder, inputs, empty, body)->getResult(0);
  }

private:
  /// What a position lacks to be its row.
  Number shiftOf(Number position) const {
    const Number zero = position.constant(0);
    return wrap ? position.ifBelow(position.constant(INT64_MAX), zero, position.constant(rows))
                : zero;
  }

  /// The row lies between these two of the bounds.
  Place placeOf(Number row, Number start, Number end) const {
    Place place{start, end - start, row - start};
    for (int64_t axis : axes)
      place = cutEvenly(place, table.mesh()[axis], table.sharding().placements[axis]);
    return place;
  }

  /// Likewise.
  Number renumber(Number position, Number start, Number end) const {
    const Number shift = shiftOf(position), row = position + shift;
    const Place place = placeOf(row, start, end);
    return row.ifBelow(position.constant(rows), place.start + place.row - shift, position);
  }

  /// Where each position's block starts or ends. A loop over a table, so that the code does not
  /// grow with the ranks.
  Value nearestBounds(PartBuilder &builder, Value index, Value empty, bool above) const {
    const auto dims = static_cast<unsigned>(cast<ShapedType>(index.getType()).getRank());
    const AffineMap all = builder.getMultiDimIdentityMap(dims + 1), each = all.dropResult(dims);
    SmallVector<utils::IteratorType> loops(dims, utils::IteratorType::parallel);
    loops.push_back(utils::IteratorType::reduction);
    Value farthest = arith::ConstantIntOp::create(builder, above ? rows : 0, 64);
    auto body = [&](OpBuilder &nested, Location loc, ValueRange elements) {
      ImplicitLocOpBuilder inside(loc, nested);
      const Number position = Number::of(inside, elements[0]), row = position + shiftOf(position);
      const Number bound(inside, elements[1]), nearest(inside, elements[2]);
      linalg::YieldOp::create(inside,
                              (above ? nearest.atMost(row.ifBelow(bound, bound, row.constant(rows)))
                                     : nearest.atLeast(row.ifBelow(bound, row.constant(0), bound)))
                                  .value());
    };
    Value list = arith::ConstantOp::create(builder, builder.getI64TensorAttr(bounds));
    Value start = linalg::FillOp::create(builder, farthest, empty).getResult(0);
    return linalg::GenericOp::create(builder, start.getType(), {index, list}, start,
                                     {each, all.getMinorSubMap(1), each}, loops, body)
        .getResult(0);
  }

  const Layout &table;
  int64_t rows;
  /// Those that cut evenly, outermost first.
  Shape axes;
  bool wrap;
  /// Of the blocks that they cut: those of an outermost cut with sizes, or else the whole.
  Shape bounds;
};

/// Cuts within the innermost one that permutes keep the order.
Shape permutingAxes(const Sharding &sharding, int64_t dim) {
  Shape axes = sharding.axesCutting(dim);
  while (!axes.empty() && !sharding.placements[axes.back()].permutes())
    axes.pop_back();
  return axes;
}

} // namespace

Number inOwnersOrder(const Layout &table, int64_t dim, Number row) {
  Shape axes = permutingAxes(table.sharding(), dim);
  if (axes.empty())
    return row;
  const Place place = Renumbering(table, dim, std::move(axes), /*wrap=*/false).placeOfRow(row);
  return place.start + place.row;
}

Place placeOf(const Layout &table, int64_t dim, Number row) {
  Shape axes = table.sharding().axesCutting(dim);
  if (axes.empty())
    return {row.constant(0), row.constant(table.shape()[dim]), row};
  return Renumbering(table, dim, std::move(axes), /*wrap=*/false).placeOfRow(row);
}

Positions inOwnersOrder(PartBuilder &builder, const Layout &table, int64_t dim, const Layout &index,
                        const Positions &positions) {
  Shape axes = permutingAxes(table.sharding(), dim);
  if (axes.empty())
    return positions;
  const Renumbering renumbering(table, dim, std::move(axes), positions.wrap);
  return {renumbering.ofIndex(builder, index, positions.index), positions.wrap,
          positions.ignore ? renumbering.ofConstant(builder, positions.ignore) : nullptr};
}

} // namespace shardroute
