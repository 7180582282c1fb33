#include "shardroute/Core/Sharding.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <numeric>

namespace shardroute {
namespace {

Shape leftToRight(size_t axes) {
  Shape order(axes);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Status verifySizes(const Placement &placement, int64_t axisSize, int64_t extent) {
  const Shape &sizes = placement.sizes;
  if (axisSize >= 0 && std::ssize(sizes) != axisSize)
    return invalidArgument("shard sizes ", listToString(sizes), " are for ",
                           counted(sizes.size(), "rank"), ", but the mesh axis has ", axisSize);
  int64_t total = 0;
  for (int64_t size : sizes) {
    if (size < 0 || size > maxElements - total)
      return invalidArgument("shard sizes ", listToString(sizes), " hold ", size,
                             ", but none may be negative, nor their sum pass ", maxElements);
    total += size;
  }
  if (extent >= 0 && total != extent)
    return invalidArgument("shard sizes ", listToString(sizes), " add up to ", total,
                           ", but dimension ", placement.dim, " has extent ", extent);
  return {};
}

Status verifyUncut(const Sharding &sharding, std::span<const int64_t> mesh) {
  const Placement *pending = nullptr;
  for (size_t axis = 0; axis < mesh.size(); ++axis) {
    const Placement &placement = sharding.placements[axis];
    const int64_t limit = mesh[axis] < 0 ? maxRanks : mesh[axis];
    if (placement.isRoot() && (placement.root < 0 || placement.root >= limit))
      return invalidArgument("the sharding has ", toString(placement),
                             ", but its axis has coordinates from 0 to ", limit - 1);
    if (!placement.isPartial())
      continue;
    if (pending && *pending != placement)
      return invalidArgument("the sharding has both ", toString(*pending), " and ",
                             toString(placement), ", but only one reduction can be pending");
    pending = &placement;
  }
  return {};
}

} // namespace

int64_t Placement::blockOf(int64_t coordinate, int64_t axisSize, int64_t nth) const {
  switch (kind) {
  case Kind::Shard:
  case Kind::Hashed:
    return coordinate;
  case Kind::Zigzag:
    return nth == 0 ? coordinate : 2 * axisSize - 1 - coordinate;
  case Kind::Replicate:
  case Kind::Partial:
  case Kind::Root:
    break;
  }
  return 0;
}

std::string toString(const Placement &placement) {
  switch (placement.kind) {
  case Placement::Kind::Replicate:
    return "replicate";
  case Placement::Kind::Partial:
    return concat("partial(", toString(placement.reduction), ")");
  case Placement::Kind::Zigzag:
    return concat("zigzag(", placement.dim, ")");
  case Placement::Kind::Hashed:
    return concat("hashed(", placement.dim, ")");
  case Placement::Kind::Root:
    return concat("root(", placement.root, ")");
  case Placement::Kind::Shard:
    break;
  }
  if (placement.openSizes)
    return concat("shard(", placement.dim, ", sizes = ?)");
  if (placement.sizes.empty())
    return concat("shard(", placement.dim, ")");
  return concat("shard(", placement.dim, ", sizes = ", listToString(placement.sizes), ")");
}

std::string toString(const Sharding &sharding) {
  std::string text;
  for (const Placement &placement : sharding.placements)
    text += (text.empty() ? "" : ", ") + toString(placement);
  return concat("[", text, "]",
                sharding.order.empty() ? "" : ", order = " + listToString(sharding.order));
}

Shape Sharding::nestingOrder() const {
  return order.empty() ? leftToRight(placements.size()) : order;
}

Shape Sharding::axesCutting(int64_t dim) const {
  Shape axes = nestingOrder();
  std::erase_if(axes, [&](int64_t axis) { return !placements[axis].cuts(dim); });
  return axes;
}

std::vector<std::pair<int64_t, Placement>> Sharding::dealingOf(int64_t dim) const {
  if (std::ranges::none_of(placements, &Placement::isHashed))
    return {};
  std::vector<std::pair<int64_t, Placement>> cuts;
  for (int64_t axis : axesCutting(dim))
    cuts.emplace_back(axis, placements[axis]);
  while (!cuts.empty() && !cuts.back().second.isHashed())
    cuts.pop_back();
  return cuts;
}

Shape redealtDims(const Sharding &from, const Sharding &to) {
  Shape dims;
  for (const Sharding *sharding : {&from, &to})
    for (const Placement &cut : sharding->placements)
      if (cut.isHashed() && from.dealingOf(cut.dim) != to.dealingOf(cut.dim) &&
          std::ranges::count(dims, cut.dim) == 0)
        dims.push_back(cut.dim);
  return dims;
}

Shape Sharding::axesOf(Placement::Kind kind) const {
  Shape axes = leftToRight(placements.size());
  std::erase_if(axes, [&](int64_t axis) { return placements[axis].kind != kind; });
  return axes;
}

std::optional<Reduction> Sharding::pendingReduction() const {
  auto pending = std::ranges::find_if(placements, &Placement::isPartial);
  return pending == placements.end() ? std::nullopt : std::optional(pending->reduction);
}

bool Sharding::includes(const Shape &mesh, int64_t rank) const {
  for (size_t axis = mesh.size(); axis-- > 0; rank /= mesh[axis])
    if (placements[axis].isRoot() && placements[axis].root != rank % mesh[axis])
      return false;
  return true;
}

Status verifySharding(const Sharding &sharding, std::span<const int64_t> mesh,
                      std::span<const int64_t> shape) {
  if (sharding.placements.size() != mesh.size())
    return invalidArgument("the sharding has ", counted(sharding.placements.size(), "placement"),
                           ", but needs one for each mesh axis, which makes ", mesh.size());
  Shape order = sharding.nestingOrder();
  if (!std::ranges::is_permutation(order, leftToRight(mesh.size())))
    return invalidArgument("order ", listToString(order), " must be a permutation of ",
                           listToString(leftToRight(mesh.size())));

  std::vector<bool> alreadyCut(shape.size());
  for (int64_t axis : order) {
    const Placement &placement = sharding.placements[axis];
    if (!placement.isCut())
      continue;
    if (placement.dim < 0 || placement.dim >= std::ssize(shape))
      return invalidArgument("the sharding cuts dimension ", placement.dim, ", but the tensor has ",
                             counted(shape.size(), "dimension"));
    if (alreadyCut[placement.dim] && (placement.openSizes || !placement.sizes.empty()))
      return invalidArgument(toString(placement), " is an inner cut of dimension ", placement.dim,
                             ", but only the outermost cut may give sizes");
    alreadyCut[placement.dim] = true;
    if (!placement.sizes.empty())
      SHARDROUTE_TRY(verifySizes(placement, mesh[axis], shape[placement.dim]));
  }
  return verifyUncut(sharding, mesh);
}

} // namespace shardroute
