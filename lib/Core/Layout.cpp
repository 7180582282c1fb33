#include "shardroute/Core/Layout.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Hashed.h"

#include <algorithm>
#include <numeric>

namespace shardroute {
namespace {

/// The positions that `chosen` counts off within `spans`.
Spans select(const Spans &spans, const Spans &chosen) {
  Spans selected;
  for (Span wanted : chosen) {
    int64_t before = 0;
    for (Span span : spans) {
      const int64_t first = std::max(wanted.start, before);
      const int64_t end = std::min(wanted.end(), before + span.size);
      appendSpan(selected, {span.start + first - before, end - first});
      before += span.size;
    }
  }
  return selected;
}

Shape coordinatesOf(const Shape &mesh, int64_t rank) {
  Shape coordinates(mesh.size());
  for (size_t axis = mesh.size(); axis-- > 0; rank /= mesh[axis])
    coordinates[axis] = rank % mesh[axis];
  return coordinates;
}

Status verifyMesh(const Shape &mesh) {
  Result<int64_t> ranks = countElements(mesh);
  if (!ranks.ok() || *ranks < 1 || *ranks > maxRanks)
    return invalidArgument("a mesh must have from 1 to ", maxRanks, " ranks, but its axes are ",
                           listToString(mesh));
  return {};
}

/// Sums the local extents along `dim` over one rank for each block, and binds open sizes.
int64_t bindDimension(const Shape &mesh, std::span<const Shape> localShapes, int64_t dim,
                      Sharding &sharding) {
  for (size_t axis = 0; axis < mesh.size(); ++axis)
    if (Placement &placement = sharding.placements[axis];
        placement.cuts(dim) && placement.openSizes)
      placement.sizes.assign(mesh[axis], 0);

  int64_t extent = 0;
  for (int64_t rank = 0; rank < std::ssize(localShapes); ++rank) {
    Shape coordinates = coordinatesOf(mesh, rank);
    bool repeatsBlock = false;
    for (size_t axis = 0; axis < mesh.size(); ++axis)
      if (const Placement &placement = sharding.placements[axis]; !placement.cuts(dim))
        repeatsBlock |= coordinates[axis] != (placement.isRoot() ? placement.root : 0);
    if (repeatsBlock)
      continue;
    extent += localShapes[rank][dim];
    if (extent > maxElements)
      break;
    for (size_t axis = 0; axis < mesh.size(); ++axis)
      if (Placement &placement = sharding.placements[axis];
          placement.cuts(dim) && placement.openSizes)
        placement.sizes[coordinates[axis]] += localShapes[rank][dim];
  }
  return extent;
}

} // namespace

Layout::Layout(Shape mesh, Shape shape, Sharding sharding)
    : mesh_(std::move(mesh)), shape_(std::move(shape)), sharding_(std::move(sharding)) {
  for (Placement &placement : sharding_.placements) {
    placement.openSizes = false;
    bounds_.push_back(placement.sizes.empty() ? Shape() : boundsOf(placement.sizes));
  }
}

Result<Layout> Layout::create(Shape mesh, Shape shape, Sharding sharding) {
  SHARDROUTE_TRY(verifyMesh(mesh));
  SHARDROUTE_TRY(countElements(shape).status());
  SHARDROUTE_TRY(verifySharding(sharding, mesh, shape));
  return Layout(std::move(mesh), std::move(shape), std::move(sharding));
}

Result<Layout> Layout::fromLocalShapes(Shape mesh, Sharding sharding,
                                       std::span<const Shape> localShapes) {
  SHARDROUTE_TRY(verifyMesh(mesh));
  if (std::ssize(localShapes) != product(mesh))
    return invalidArgument("got the shapes of ", counted(localShapes.size(), "rank"),
                           ", but the mesh has ", product(mesh));
  const size_t mostDims = std::ranges::max_element(localShapes, {}, &Shape::size)->size();
  SHARDROUTE_TRY(verifySharding(sharding, mesh, Shape(mostDims, -1)));
  Shape holders;
  for (int64_t rank = 0; rank < std::ssize(localShapes); ++rank)
    if (sharding.includes(mesh, rank))
      holders.push_back(rank);
  Shape shape(localShapes[holders.front()].size());
  for (int64_t rank : holders) {
    SHARDROUTE_TRY(countElements(localShapes[rank]).status());
    if (localShapes[rank].size() != shape.size())
      return invalidArgument("rank ", rank, " brings shape ", listToString(localShapes[rank]),
                             ", but rank ", holders.front(), " brings ",
                             counted(shape.size(), "dimension"));
  }
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim)
    shape[dim] = bindDimension(mesh, localShapes, dim, sharding);

  SHARDROUTE_TRY_VALUE(layout, create(std::move(mesh), shape, std::move(sharding)));
  for (int64_t rank : holders)
    if (Shape wanted = layout.part(rank).shape(); wanted != localShapes[rank])
      return invalidArgument("rank ", rank, " brings shape ", listToString(localShapes[rank]),
                             ", but its part of the whole ", listToString(shape), " is ",
                             listToString(wanted), "; `sizes = ?` lets ranks choose their blocks");
  return layout;
}

Shape Layout::coordinates(int64_t rank) const { return coordinatesOf(mesh_, rank); }

Spans Layout::cut(int64_t axis, int64_t coordinate, int64_t extent) const {
  const Placement &placement = sharding_.placements[axis];
  const int64_t blocks = placement.blocksPerRank() * mesh_[axis];
  auto bound = [&](int64_t block) {
    if (placement.isHashed())
      return extent / blocks * block + std::min(block, extent % blocks);
    return bounds_[axis].empty() ? defaultBound(extent, blocks, block) : bounds_[axis][block];
  };
  Spans kept;
  for (int64_t nth = 0; nth < placement.blocksPerRank(); ++nth) {
    const int64_t block = placement.blockOf(coordinate, mesh_[axis], nth);
    appendSpan(kept, {bound(block), bound(block + 1) - bound(block)});
  }
  return kept;
}

Part Layout::part(int64_t rank) const {
  if (!sharding_.includes(mesh_, rank))
    return {std::vector<Spans>(shape_.size()), /*present=*/false};
  Part part = Part::whole(shape_);
  const Shape here = coordinates(rank);
  for (int64_t axis : sharding_.nestingOrder()) {
    if (const Placement &placement = sharding_.placements[axis]; placement.isCut()) {
      Spans &spans = part.dims[placement.dim];
      spans = select(spans, cut(axis, here[axis], extentOf(spans)));
    }
  }
  return part;
}

Shape Layout::positions(int64_t rank, int64_t dim) const {
  const Shape here = coordinates(rank), axes = sharding_.axesCutting(dim);
  // What each cut is given, and what the last one leaves.
  Shape extents = {sharding_.includes(mesh_, rank) ? shape_[dim] : 0};
  for (int64_t axis : extents[0] > 0 ? axes : Shape())
    extents.push_back(extentOf(cut(axis, here[axis], extents.back())));
  Shape held(extents.back());
  std::iota(held.begin(), held.end(), 0);
  for (size_t depth = extents.size() - 1; depth-- > 0;) {
    const int64_t axis = axes[depth], ranks = mesh_[axis], extent = extents[depth];
    const Dealer dealer(ranks);
    const Spans kept = cut(axis, here[axis], extent);
    for (int64_t &position : held) {
      if (!sharding_.placements[axis].isHashed())
        position += position < kept.front().size ? kept.front().start
                                                 : kept.back().start - kept.front().size;
      else if (position < extent / ranks)
        position = static_cast<int64_t>(dealer.positionOf<uint64_t>(here[axis], position));
      else
        position = position * ranks + here[axis];
    }
  }
  return held;
}

Part Layout::scatteredPart(int64_t rank) const {
  Part scattered = part(rank);
  for (int64_t dim = 0; dim < std::ssize(shape_); ++dim) {
    if (!sharding_.hashes(dim))
      continue;
    scattered.dims[dim].clear();
    for (int64_t position : positions(rank, dim))
      appendSpan(scattered.dims[dim], {position, 1});
  }
  return scattered;
}

Shape Layout::commonShape(int64_t differing) const {
  bool someAbsent = false;
  for (size_t axis = 0; axis < mesh_.size(); ++axis)
    someAbsent |= sharding_.placements[axis].isRoot() && mesh_[axis] > 1;
  Shape shape = shape_;
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    // Blocks that differ have differing blocks within them.
    int64_t &extent = shape[dim];
    bool alike = !someAbsent || extent == 0;
    for (int64_t axis : sharding_.axesCutting(dim)) {
      const int64_t first = extentOf(cut(axis, 0, extent));
      for (int64_t coordinate = 1; alike && coordinate < mesh_[axis]; ++coordinate)
        alike = extentOf(cut(axis, coordinate, extent)) == first;
      extent = first;
    }
    extent = alike ? extent : differing;
  }
  return shape;
}

bool Layout::isFirstHolder(int64_t rank) const {
  Shape here = coordinates(rank);
  for (size_t axis = 0; axis < mesh_.size(); ++axis)
    if (const Placement &placement = sharding_.placements[axis];
        !placement.isCut() && here[axis] != (placement.isRoot() ? placement.root : 0))
      return false;
  return true;
}

} // namespace shardroute
