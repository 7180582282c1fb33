// A windowed op runs once for each tile of a rank's steps. An interior tile reads the rank's own
// tensor in place, and an edge reads a small tensor that the halo exchange has put together. Ranks
// differ in their tiles, so the function has a slot for each, which a rank may leave empty.

#include "Partition/Rules/Stencil.h"

#include "shardroute/Core/Halo.h"
#include "shardroute/Dialect/Resharding.h"

#include <mlir/Dialect/Arith/Utils/Utils.h>

#include <map>

using namespace mlir;

namespace shardroute {
namespace {

using runtime::localPosition;
using runtime::Tile;
using Numbers = SmallVector<OpFoldResult>;

struct Slot {
  bool isEdge;
  size_t number;
};

/// What one rank has in a slot.
struct Occupant {
  bool isEmpty = true;
  Tile tile{};
  /// For an edge, where it starts in the result of the exchange.
  int64_t start = 0;
};

/// A source on its way to the ranks.
struct Arrival {
  const Stencil::Source &source;
  HaloOp op;
  /// Each rank's interior tiles, and its edges.
  std::vector<std::array<std::vector<Tile>, 2>> tiles;
  /// Those in the current slot. It asks each rank many times, so they lie together in the cache.
  std::vector<Occupant> occupants;
  std::vector<runtime::Window> windows;

  /// What a tile reads along a dimension that slides.
  Span reads(const Tile &tile, size_t dim) const {
    const auto window =
        std::ranges::find(windows, static_cast<int64_t>(dim), &runtime::Window::dim);
    return window->reads(tile.steps[window - windows.begin()]);
  }

  /// Slots must be entered in order.
  void enter(Slot slot) {
    occupants.resize(tiles.size());
    for (auto [all, occupant] : llvm::zip_equal(tiles, occupants)) {
      occupant.isEmpty = slot.number >= all[slot.isEdge].size();
      if (occupant.isEmpty)
        continue;
      occupant.start = slot.number == 0 ? 0 : occupant.start + occupant.tile.elementsRead;
      occupant.tile = all[slot.isEdge][slot.number];
    }
  }
};

class Tiler {
public:
  Tiler(const Stencil &stencil, const LocalOp &local)
      : stencil(stencil), local(local), op(cast<linalg::LinalgOp>(local.op)),
        builder(local.builder), grid(builder.grid) {}

  Operation *build() {
    for (const Stencil::Source &source : stencil.sources)
      findTiles(arrivals.emplace_back(source, exchange(source)));
    if (!llvm::all_of(arrivals, [&](const Arrival &other) { return isTiledLikeFirst(other); })) {
      for (Arrival &arrival : arrivals) {
        arrival.op.setAllEdges(true);
        findTiles(arrival);
      }
    }
    for (int64_t axis : llvm::seq(grid.axes())) {
      auto cuts = [&](ShardingAttr sharding) {
        return sharding && sharding.getValue().placements[axis].isCut();
      };
      if (llvm::any_of(local.plan.operands, cuts))
        axes.push_back(axis);
    }

    Value result = startResult();
    if (initialElement && !op.hasIndexSemantics())
      for (int64_t rank : llvm::seq(product(grid.sizes())))
        joinInteriors(rank);
    // The interior comes first, since it need not wait for the halos.
    for (bool isEdge : {false, true}) {
      size_t slots = 0;
      for (const auto &tiles : arrivals.front().tiles)
        slots = std::max(slots, tiles[isEdge].size());
      for (size_t number : llvm::seq(slots))
        result = buildTile({isEdge, number}, result);
    }
    return builder.castTo(local.resultTypes[0], result).getDefiningOp();
  }

private:
  HaloOp exchange(const Stencil::Source &source) {
    const unsigned number = source.inputs.front().first;
    const auto whole = cast<RankedTensorType>(source.first().source.getType());
    const ShardingAttr from = local.plan.operands[number];
    Shape dims, steps, strides, first, last, stepsShape = whole.getShape().vec();
    Sharding to = from.getValue();
    for (Placement &placement : to.placements)
      if (placement.isCut() && source.dims[placement.dim].slides)
        placement = {};
    for (unsigned loop : stencil.loops) {
      const int64_t dim = dims.emplace_back(*source.dimOf(loop));
      steps.push_back(stepsShape[dim] = op.getStaticLoopRanges()[loop]);
      strides.push_back(source.dims[dim].stride);
      first.push_back(source.dims[dim].first);
      last.push_back(source.dims[dim].last);
      const auto [anchor, anchorDim] = *stencil.anchorOf(op, loop);
      const Sharding &anchored = local.plan.operands[anchor].getValue();
      for (int64_t axis : anchored.axesCutting(anchorDim)) {
        Placement cut = anchored.placements[axis];
        cut.dim = dim;
        cutInnermost(to, axis, std::move(cut));
      }
    }
    TypedAttr fill = source.first().fill;
    return HaloOp::create(builder, whole.clone(ShapedType::kDynamic), local.operands[number], from,
                          grid.canonical(std::move(to), whole.clone(stepsShape)), whole.getShape(),
                          dims, steps, strides, first, last,
                          fill ? fill : builder.getZeroAttr(whole.getElementType()),
                          /*all_edges=*/false, IntegerAttr());
  }

  void findTiles(Arrival &arrival) {
    const runtime::Resharding resharding = reshardingOf(arrival.op, describeReshard(arrival.op));
    const runtime::Halo halo(resharding);
    arrival.windows = resharding.windows;
    arrival.tiles.assign(halo.from.ranks(), {});
    for (auto [rank, tiles] : llvm::enumerate(arrival.tiles))
      for (Tile &tile : halo.tiles(static_cast<int64_t>(rank)))
        tiles[!tile.isInterior].push_back(std::move(tile));
  }

  bool isTiledLikeFirst(const Arrival &arrival) const {
    for (auto [these, those] : llvm::zip_equal(arrival.tiles, arrivals.front().tiles))
      for (bool isEdge : {false, true})
        if (!std::ranges::equal(these[isEdge], those[isEdge], {}, &Tile::steps, &Tile::steps))
          return false;
    return true;
  }

  /// Under `zigzag`, two interiors lie side by side in each row, and running through whole rows is
  /// up to twice as fast. The steps between them come out wrong, and an edge then overwrites them.
  void joinInteriors(int64_t rank) {
    const size_t window = stencil.loops.size() - 1;
    const auto [anchor, anchorDim] = *stencil.anchorOf(op, stencil.loops[window]);
    const Spans &steps = partsOf(anchor).ofRank[rank].dims[anchorDim];
    const std::vector<Tile> &interiors = arrivals.front().tiles[rank][0];
    for (size_t later = interiors.size(); later-- > 1;) {
      const std::vector<Span> &a = interiors[later - 1].steps, &b = interiors[later].steps;
      const int64_t distance =
          localPosition(steps, b.back().start) - localPosition(steps, a.back().start);
      auto readsOn = [&](const Arrival &arrival) {
        const int64_t dim = *arrival.source.dimOf(stencil.loops[window]);
        const Spans &held = partsOf(arrival.source.inputs.front().first).ofRank[rank].dims[dim];
        auto startOf = [&](size_t tile) {
          return localPosition(held, arrival.reads(arrival.tiles[rank][0][tile], dim).start);
        };
        return startOf(later) - startOf(later - 1) == distance * arrival.source.dims[dim].stride;
      };
      if (ArrayRef(a).drop_back() != ArrayRef(b).drop_back() ||
          distance - a.back().size > b.back().size / 8 || !llvm::all_of(arrivals, readsOn))
        continue;
      for (Arrival &arrival : arrivals) {
        std::vector<Tile> &tiles = arrival.tiles[rank][0];
        tiles[later - 1].steps.back().size = distance + tiles[later].steps.back().size;
        tiles.erase(tiles.begin() + static_cast<int64_t>(later));
      }
    }
  }

  /// Every slot asks these of every rank.
  struct Parts {
    Numbers extents;
    std::vector<Part> ofRank;
  };
  const Parts &partsOf(unsigned operand) {
    auto [entry, isNew] = parts.try_emplace(operand);
    if (isNew) {
      const Layout &layout = local.operandLayout(operand);
      entry->second.extents = builder.extents(layout);
      for (int64_t rank : llvm::seq(layout.ranks()))
        entry->second.ofRank.push_back(layout.part(rank));
    }
    return entry->second;
  }

  /// A number that follows from a rank's tile, and is zero where the slot is empty.
  OpFoldResult ofTile(const Arrival &arrival,
                      function_ref<int64_t(const Tile &, int64_t rank)> number) {
    return builder.byRank(axes, [&](int64_t rank) {
      const Occupant &occupant = arrival.occupants[rank];
      return occupant.isEmpty ? 0 : number(occupant.tile, rank);
    });
  }

  std::optional<size_t> windowOf(AffineExpr position) const {
    auto counter = dyn_cast<AffineDimExpr>(position);
    const auto *found = counter ? llvm::find(stencil.loops, counter.getPosition()) : nullptr;
    return counter && found != stencil.loops.end() ? std::optional(found - stencil.loops.begin())
                                                   : std::nullopt;
  }

  Numbers repeated(size_t count, int64_t number) {
    return Numbers(count, builder.getIndexAttr(number));
  }

  Value slice(Value tensor, const Numbers &offsets, const Numbers &sizes) {
    return tensor::ExtractSliceOp::create(builder, tensor, offsets, sizes,
                                          repeated(sizes.size(), 1));
  }

  /// The offsets and sizes of what a tile uses of an operand that is read as it is.
  std::pair<Numbers, Numbers> boxOf(OpOperand &operand) {
    const Parts &held = partsOf(operand.getOperandNumber());
    Numbers sizes = held.extents, offsets = repeated(sizes.size(), 0);
    for (auto [dim, position] : llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      const std::optional<size_t> window = windowOf(position);
      if (!window)
        continue;
      offsets[dim] = ofTile(arrivals.front(), [&](const Tile &tile, int64_t rank) {
        return localPosition(held.ofRank[rank].dims[dim], tile.steps[*window].start);
      });
      sizes[dim] = ofTile(arrivals.front(),
                          [&](const Tile &tile, int64_t) { return tile.steps[*window].size; });
    }
    return {offsets, sizes};
  }

  /// All that an edge reads of a source.
  Value edgeOf(const Arrival &arrival) {
    auto startOf = [&](const Tile &, int64_t rank) { return arrival.occupants[rank].start; };
    auto sizeOf = [](const Tile &tile, int64_t) { return tile.elementsRead; };
    const OpFoldResult start = ofTile(arrival, startOf);
    Value flat = slice(arrival.op->getResult(0), {start}, {ofTile(arrival, sizeOf)});
    Numbers sizes = partsOf(arrival.source.inputs.front().first).extents;
    if (sizes.size() == 1)
      return flat;
    for (auto [number, dim] : llvm::enumerate(arrival.source.dims))
      if (dim.slides)
        sizes[number] = ofTile(
            arrival, [&](const Tile &tile, int64_t) { return arrival.reads(tile, number).size; });
    const auto flatType = cast<RankedTensorType>(flat.getType());
    const RankedTensorType type = flatType.clone(decomposeMixedValues(sizes).first);
    flat = builder.castTo(
        flatType.clone(type.hasStaticShape() ? type.getNumElements() : ShapedType::kDynamic), flat);
    const ReassociationIndices all = llvm::to_vector<2>(llvm::seq(type.getRank()));
    return tensor::ExpandShapeOp::create(builder, type, flat, all, sizes);
  }

  void readWindows(const Arrival &arrival, Slot slot, SmallVector<Value> &operands,
                   SmallVector<AffineMap> &maps) {
    Value tensor = slot.isEdge ? edgeOf(arrival) : arrival.op->getOperand(0);
    for (const auto &[number, input] : arrival.source.inputs) {
      const Parts &held = partsOf(number);
      Numbers sizes = held.extents, offsets = repeated(sizes.size(), 0);
      SmallVector<AffineExpr> positions(input.positions.getResults());
      for (auto [dim, all, own] : llvm::enumerate(arrival.source.dims, input.dims)) {
        if (!all.slides)
          continue;
        const int64_t skipped = own.first - all.first;
        offsets[dim] = ofTile(arrival, [&](const Tile &tile, int64_t rank) {
          const int64_t start = arrival.reads(tile, dim).start;
          return skipped + (slot.isEdge ? 0 : localPosition(held.ofRank[rank].dims[dim], start));
        });
        sizes[dim] = ofTile(arrival, [&](const Tile &tile, int64_t) {
          return arrival.reads(tile, dim).size - skipped - (all.last - own.last);
        });
        positions[dim] = positions[dim] - own.first;
      }
      operands[number] = slice(tensor, offsets, sizes);
      maps[number] =
          simplifyAffineMap(AffineMap::get(op.getNumLoops(), 0, positions, op.getContext()));
    }
  }

  /// If the tiles cover the result, each can start from a fill of its own, in the cache.
  Value startResult() {
    const AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
    auto fill = local.operands.back().getDefiningOp<linalg::FillOp>();
    if (!fill ||
        !llvm::all_of(stencil.loops, [&](unsigned loop) { return map.isFunctionOfDim(loop); }))
      return local.operands.back();
    initialElement = fill.value();
    return builder.uniform(local.rule.results.front().type, local.plan.results.front());
  }

  Value buildTile(Slot slot, Value result) {
    SmallVector<Value> inputs(ArrayRef(local.operands).drop_back());
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    for (Arrival &arrival : arrivals) {
      arrival.enter(slot);
      readWindows(arrival, slot, inputs, maps);
    }
    for (auto [number, input] : llvm::enumerate(inputs)) {
      auto isWindow = [&](AffineExpr position) { return windowOf(position).has_value(); };
      if (!stencil.inputOf(number) && llvm::any_of(maps[number].getResults(), isWindow)) {
        const auto [offsets, sizes] = boxOf(op->getOpOperand(number));
        input = slice(input, offsets, sizes);
      }
    }
    const auto [offsets, sizes] = boxOf(*op.getDpsInitOperand(0));
    Value init;
    if (initialElement) {
      Value empty = tensor::EmptyOp::create(builder, sizes, getElementTypeOrSelf(result));
      init = linalg::FillOp::create(builder, initialElement, empty).getResult(0);
    } else {
      init = slice(result, offsets, sizes);
    }
    auto tile = linalg::GenericOp::create(builder, init.getType(), inputs, init, maps,
                                          op.getIteratorTypesArray());
    IRMapping values = local.captures;
    op->getRegion(0).cloneInto(&tile.getRegion(), values);
    shiftIndices(local, tile, stencil.loops);
    shiftWindowIndices(tile);
    return tensor::InsertSliceOp::create(builder, tile.getResult(0), result, offsets, sizes,
                                         repeated(sizes.size(), 1));
  }

  void shiftWindowIndices(linalg::GenericOp tile) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(tile);
    tile.walk([&](linalg::IndexOp index) {
      const std::optional<size_t> window = windowOf(builder.getAffineDimExpr(index.getDim()));
      if (!window)
        return;
      const OpFoldResult start = ofTile(
          arrivals.front(), [&](const Tile &own, int64_t) { return own.steps[*window].start; });
      ImplicitLocOpBuilder inside(index.getLoc(), index->getNextNode());
      auto shifted = arith::AddIOp::create(
          inside, index, getValueOrCreateConstantIndexOp(builder, index.getLoc(), start));
      index.getResult().replaceAllUsesExcept(shifted, shifted);
    });
  }

  const Stencil &stencil;
  const LocalOp &local;
  linalg::LinalgOp op;
  PartBuilder &builder;
  Grid &grid;
  SmallVector<Arrival, 1> arrivals;
  std::map<unsigned, Parts> parts;
  /// Those along which ranks' tiles can differ.
  Shape axes;
  /// What each tile's result starts from, unless that is a slice of the whole result.
  Value initialElement;
};

} // namespace

Operation *buildStencil(const Stencil &stencil, const LocalOp &local) {
  return Tiler(stencil, local).build();
}

} // namespace shardroute
