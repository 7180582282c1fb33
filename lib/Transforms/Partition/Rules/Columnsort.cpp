// Leighton's columnsort ("Tight bounds on the complexity of parallel sorting", 1985), with a rank
// for each column: four local sorts, and between them three exchanges that do not depend on the
// data.

#include "Partition/Rules/Columnsort.h"

#include "Partition/Dealing.h"
#include "Partition/Moves.h"

using namespace mlir;

namespace shardroute {
namespace {

class Columnsort {
public:
  explicit Columnsort(const LocalOp &local)
      : local(local), builder(local.builder), op(cast<ArgsortOp>(local.op)),
        layout(local.operandLayout(0)), dim(op.getDim()), extent(layout.shape()[dim]),
        owners(layout.sharding().axesCutting(dim)), groups(layout.mesh(), owners),
        ranks(groups.size()) {
    int64_t longest = 0;
    for (int64_t member : llvm::seq(ranks))
      longest = std::max(longest, extentOf(layout.part(groups.rankAt(0, member)).dims[dim]));
    length = columnLength(longest, ranks);
  }

  Value build() {
    fillColumn();
    sortByKey();
    exchange({1, length / ranks, ranks}, /*dealt=*/2);
    sort();
    exchange({1, ranks, length / ranks}, /*dealt=*/1);
    sort();
    // No element is now further than half a column from its place.
    Shape shifted(ranks, length);
    shifted.front() -= length / 2;
    shifted.back() += length / 2;
    for (Value *tensor : {&keys, &positions})
      *tensor = recut(*tensor, Shape(ranks, length), shifted);
    sort();
    return withoutPadding(shifted);
  }

private:
  /// What sorts last, or ties with what does. The position of padding settles that.
  TypedAttr paddingKey() const {
    Type element = op.getInput().getType().getElementType();
    const bool descends = op.getDescending();
    if (isa<FloatType>(element))
      return builder.getFloatAttr(element, descends ? -std::numeric_limits<double>::infinity()
                                                    : std::numeric_limits<double>::quiet_NaN());
    const unsigned bits = element.getIntOrFloatBitWidth();
    if (bits == 1)
      return builder.getIntegerAttr(element, APInt(1, !descends));
    return builder.getIntegerAttr(element, descends ? APInt::getSignedMinValue(bits)
                                                    : APInt::getSignedMaxValue(bits));
  }

  SmallVector<OpFoldResult> extentsWith(OpFoldResult alongDim) const {
    SmallVector<OpFoldResult> extents = builder.extents(layout);
    extents[dim] = alongDim;
    return extents;
  }

  SmallVector<OpFoldResult> repeated(int64_t number) const {
    return SmallVector<OpFoldResult>(layout.shape().size(), builder.getIndexAttr(number));
  }

  void fillColumn() {
    const SmallVector<OpFoldResult> extents = extentsWith(builder.getIndexAttr(length));
    Value padding = arith::ConstantOp::create(builder, paddingKey());
    Value empty = tensor::EmptyOp::create(builder, extents, padding.getType());
    keys = tensor::InsertSliceOp::create(
        builder, local.operands[0], linalg::FillOp::create(builder, padding, empty).getResult(0),
        repeated(0), builder.extents(layout), repeated(1));
    const OpFoldResult own = builder.extent(layout, dim);
    positions = buildGeneric(
        builder, {}, tensor::EmptyOp::create(builder, extents, builder.getI64Type()), {},
        [&](ImplicitLocOpBuilder &inside, ValueRange) {
          const Number place = Number::ofLoop(inside, dim);
          return place
              .ifBelow(Number::of(inside, own), wholePosition(builder, inside, layout, dim, place),
                       place.constant(extent))
              .value();
        });
  }

  void reorder(Value by, bool descending) {
    Value order = shardroute::build<ArgsortOp>(builder, by, dim, descending, nullptr);
    for (Value *tensor : {&keys, &positions})
      *tensor =
          shardroute::build<TakeAlongOp>(builder, *tensor, order, dim, /*wrap=*/false, nullptr);
  }

  void sortByKey() { reorder(keys, op.getDescending()); }

  /// By key, and equal keys by position.
  void sort() {
    reorder(positions, /*descending=*/false);
    sortByKey();
  }

  /// Splits the column into `parts`. Each rank gets one place of the part `dealt` from all.
  void exchange(const Shape &parts, int64_t dealt) {
    SmallVector<ReassociationIndices> joined;
    for (int64_t number : llvm::seq(std::ssize(layout.shape()) + 2)) {
      if (number <= dim || number > dim + 2)
        joined.emplace_back();
      joined.back().push_back(number);
    }
    SmallVector<OpFoldResult> extents = builder.extents(layout);
    const SmallVector<OpFoldResult> split = getAsIndexOpFoldResult(builder.getContext(), parts);
    extents.insert(extents.erase(extents.begin() + dim), split.begin(), split.end());
    const DenseI64ArrayAttr ones = builder.getDenseI64ArrayAttr(Shape(ranks, 1));
    for (Value *tensor : {&keys, &positions}) {
      auto type = cast<RankedTensorType>(tensor->getType());
      Shape shape = type.getShape().vec();
      shape.insert(shape.erase(shape.begin() + dim), parts.begin(), parts.end());
      Value apart =
          tensor::ExpandShapeOp::create(builder, type.clone(shape), *tensor, joined, extents);
      apart = shardroute::build<AllToAllOp>(builder, apart, builder.axis(owners), dim, ones,
                                            dim + dealt, ones, nullptr);
      *tensor = tensor::CollapseShapeOp::create(builder, apart, joined);
    }
  }

  Value recut(Value tensor, const Shape &from, const Shape &to) {
    return shardroute::build<AllToAllOp>(builder, tensor, builder.axis(owners), dim,
                                         builder.getDenseI64ArrayAttr(from), dim,
                                         builder.getDenseI64ArrayAttr(to), nullptr);
  }

  /// The positions, placed as the result is.
  Value withoutPadding(Shape sizes) {
    for (int64_t left = extent; int64_t &size : sizes)
      left -= size = std::min(size, left);
    const OpFoldResult kept =
        builder.byRank(owners, [&](int64_t rank) { return sizes[groups.memberOf(rank)]; });
    Value sorted = tensor::ExtractSliceOp::create(builder, positions, repeated(0),
                                                  extentsWith(kept), repeated(1));

    Sharding sharding = local.plan.results[0].getValue();
    for (int64_t axis : owners)
      if (sharding.placements[axis].permutes())
        sharding.placements[axis] = Placement::shard(dim);
    const ShardingAttr blocks = builder.grid.canonical(std::move(sharding), op.getType());
    Shape wanted;
    for (int64_t member : llvm::seq(ranks))
      wanted.push_back(
          builder.grid.layout(op.getType(), blocks).part(groups.rankAt(0, member)).shape()[dim]);
    Value inBlocks =
        builder.castTo(builder.grid.localType(op.getType(), blocks), recut(sorted, sizes, wanted));
    return buildMove(builder, op.getType(), inBlocks, blocks, local.plan.results[0]);
  }

  const LocalOp &local;
  PartBuilder &builder;
  mutable ArgsortOp op;
  const Layout &layout;
  int64_t dim, extent;
  Shape owners;
  RankGroups groups;
  int64_t ranks, length = 0;
  Value keys, positions;
};

} // namespace

int64_t columnLength(int64_t longest, int64_t ranks) {
  return static_cast<int64_t>(
      llvm::alignTo(std::max(longest, 2 * (ranks - 1) * (ranks - 1)), 2 * ranks));
}

Value buildColumnsort(const LocalOp &local) { return Columnsort(local).build(); }

} // namespace shardroute
