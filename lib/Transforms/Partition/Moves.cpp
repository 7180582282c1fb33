// A step is a named collective if the axes that change all do the same, and within the blocks that
// the other axes leave. One that changes a hash is a gather, and any other is a `reshard`.

#include "Partition/Moves.h"

#include "Partition/Dealing.h"
#include "Partition/Redistribution.h"

using namespace mlir;

namespace shardroute {
namespace {

using Kind = Placement::Kind;

/// What the changing axes have in common, at one end of a step.
struct End {
  static std::optional<End> of(const Sharding &sharding, const Shape &axes) {
    const Placement &first = sharding.placements[axes.front()];
    auto differs = [&](int64_t axis) {
      const Placement &other = sharding.placements[axis];
      return other.kind != first.kind || other.dim != first.dim;
    };
    if (first.permutes() || llvm::any_of(axes, differs))
      return std::nullopt;
    if (!first.isShard())
      return End{first.kind, 0, axes};
    const Shape nested = sharding.axesCutting(first.dim);
    Shape innermost(nested.end() - std::ssize(axes), nested.end());
    if (!std::ranges::is_permutation(innermost, axes))
      return std::nullopt;
    return End{first.kind, first.dim, std::move(innermost)};
  }

  Kind kind;
  int64_t dim;
  /// For a cut, outermost first.
  Shape axes;
};

class Step {
public:
  Step(PartBuilder &builder, RankedTensorType whole, ShardingAttr from, ShardingAttr to)
      : builder(builder), grid(builder.grid), whole(whole), from(from), to(to),
        before(grid.layout(whole, from)), after(grid.layout(whole, to)) {
    for (int64_t axis : llvm::seq(grid.axes()))
      if (from.getValue().placements[axis] != to.getValue().placements[axis])
        axes.push_back(axis);
  }

  Value build(Value local) {
    if (const Shape dims = redealtDims(from.getValue(), to.getValue()); !dims.empty())
      return buildRedeal(builder, whole, local, from, to, dims.front());
    const RankedTensorType type = grid.localType(whole, to);
    if (Value moved = buildNamed(local))
      return builder.castTo(type, moved);
    return ReshardOp::create(builder, type, local, from, to, whole.getShape(), unnumbered);
  }

private:
  Value buildNamed(Value local) {
    if (axes.empty() || unchanged(from) != unchanged(to))
      return {};
    // Only a reshard sees that there is nothing to move, or that a group lacks a scalar.
    if (whole.getNumElements() == 0 ||
        (whole.getRank() == 0 && !unchanged(from).getValue().axesOf(Kind::Root).empty()))
      return {};
    const std::optional<End> source = End::of(from.getValue(), axes);
    const std::optional<End> target = End::of(to.getValue(), axes);
    if (!source || !target ||
        (source->kind == Kind::Shard && target->kind == Kind::Shard &&
         source->axes != target->axes))
      return {};
    axes = source->kind == Kind::Shard ? source->axes : target->axes;
    auto goes = [&](Kind start, Kind end) { return source->kind == start && target->kind == end; };
    auto reduction = static_cast<ReductionKind>(from.getValue().placements[axes[0]].reduction);
    const int64_t joined = source->dim, split = target->dim;

    if (goes(Kind::Replicate, Kind::Shard))
      return emit<SliceOp>(local, split, sizes(after, split));
    if (source->kind != Kind::Partial && nothingTravels())
      return {};
    if (goes(Kind::Shard, Kind::Replicate))
      return emit<AllGatherOp>(local, joined, sizes(before, joined), unnumbered);
    if (goes(Kind::Shard, Kind::Shard))
      return emit<AllToAllOp>(local, joined, sizes(before, joined), split, sizes(after, split),
                              unnumbered);
    if (goes(Kind::Partial, Kind::Replicate))
      return emit<AllReduceOp>(local, reduction, unnumbered);
    if (goes(Kind::Partial, Kind::Shard))
      return emit<ReduceScatterOp>(local, reduction, split, sizes(after, split), unnumbered);
    if (goes(Kind::Root, Kind::Replicate))
      return emit<BroadcastOp>(shapedLikeRoot(local), rootOf(from), unnumbered);
    if (goes(Kind::Root, Kind::Shard))
      return emit<ScatterOp>(shapedLikeRoot(local, split), rootOf(from), split, sizes(after, split),
                             unnumbered);
    if (goes(Kind::Shard, Kind::Root))
      return absentElsewhere(
          emit<GatherOp>(local, rootOf(to), joined, sizes(before, joined), unnumbered));
    return {};
  }

  bool nothingTravels() const {
    return llvm::all_of(llvm::seq(after.ranks()), [&](int64_t rank) {
      const Part wanted = after.part(rank);
      return intersect(before.part(rank), wanted).elements() == wanted.elements();
    });
  }

  template <typename Op, typename... Rest>
  Value emit(Value input, Rest... rest) {
    return shardroute::build<Op>(builder, input, builder.axis(axes), rest...);
  }

  ShardingAttr unchanged(ShardingAttr end) const { return grid.replicatedAlong(axes, end, whole); }

  DenseI64ArrayAttr sizes(const Layout &layout, int64_t dim) {
    return builder.table(axes, [&](int64_t rank) { return extentOf(layout.part(rank).dims[dim]); });
  }

  int64_t rootOf(ShardingAttr end) const {
    int64_t member = 0;
    for (int64_t axis : axes)
      member = member * grid.sizes()[axis] + end.getValue().placements[axis].root;
    return member;
  }

  SmallVector<OpFoldResult> repeated(int64_t number) {
    return SmallVector<OpFoldResult>(whole.getRank(), builder.getIndexAttr(number));
  }

  // An absent tensor has no extent at all, but collectives take the other extents of a result from
  // their input. These two bridge that, and fold away on every rank.

  Value shapedLikeRoot(Value local, std::optional<int64_t> except = std::nullopt) {
    if (whole.getRank() == (except ? 1 : 0))
      return local;
    SmallVector<OpFoldResult> own = builder.extents(before), wanted;
    for (int64_t dim : llvm::seq(whole.getRank()))
      wanted.push_back(dim == except ? own[dim]
                                     : builder.extent(grid.layout(whole, unchanged(from)), dim));
    Value room = tensor::EmptyOp::create(builder, wanted, whole.getElementType());
    return tensor::InsertSliceOp::create(builder, local, room, repeated(0), own, repeated(1));
  }

  Value absentElsewhere(Value gathered) {
    if (whole.getRank() == 1)
      return gathered;
    return tensor::ExtractSliceOp::create(builder, gathered, repeated(0), builder.extents(after),
                                          repeated(1));
  }

  static inline const IntegerAttr unnumbered;

  PartBuilder &builder;
  Grid &grid;
  RankedTensorType whole;
  ShardingAttr from, to;
  const Layout &before, &after;
  /// Those whose placement changes.
  Shape axes;
};

Value castElements(PartBuilder &builder, Value tensor, Type element) {
  return arith::IndexCastOp::create(builder, withElements(tensor.getType(), element), tensor);
}

} // namespace

Value buildMove(PartBuilder &builder, RankedTensorType whole, Value local, ShardingAttr from,
                ShardingAttr to) {
  if (from != to && whole.getNumElements() == 0)
    return builder.uniform(whole, to);
  // Collectives carry numbers of a fixed width.
  if (Type i64 = builder.getI64Type(); whole.getElementType().isIndex())
    return castElements(builder,
                        buildMove(builder, cast<RankedTensorType>(whole.clone(i64)),
                                  castElements(builder, local, i64), from, to),
                        builder.getIndexType());
  for (ShardingAttr next : stepsBetween(builder.grid, whole, from, to))
    local = Step(builder, whole, std::exchange(from, next), next).build(local);
  return local;
}

} // namespace shardroute
