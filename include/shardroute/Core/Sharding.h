// The placements, and a sharding that has one for each mesh axis.
#pragma once

#include "shardroute/Core/Elements.h"
#include "shardroute/Core/Shape.h"

#include <optional>

namespace shardroute {

/// What the ranks along one mesh axis hold. Code that depends on the kind of a cut asks one of the
/// questions here, or switches without a default, so that a new kind cannot be overlooked.
struct Placement {
  enum class Kind : uint8_t { Replicate, Shard, Partial, Zigzag, Root, Hashed };

  Kind kind = Kind::Replicate;
  /// For `Shard`, `Zigzag` and `Hashed`: the dimension that is cut.
  int64_t dim = 0;
  /// For `Shard`: the blocks' sizes, unless they are the default.
  Shape sizes;
  /// For `Shard`: `sizes = ?`. Stands for the default cut until it is bound.
  bool openSizes = false;
  /// For `Partial`.
  Reduction reduction = Reduction::Sum;
  /// For `Root`: the coordinate that has the tensor.
  int64_t root = 0;

  static Placement shard(int64_t dim, Shape sizes = {}) {
    return {.kind = Kind::Shard, .dim = dim, .sizes = std::move(sizes)};
  }
  static Placement zigzag(int64_t dim) { return {.kind = Kind::Zigzag, .dim = dim}; }
  static Placement hashed(int64_t dim) { return {.kind = Kind::Hashed, .dim = dim}; }
  static Placement onRoot(int64_t root) { return {.kind = Kind::Root, .root = root}; }
  static Placement partial(Reduction reduction) {
    return {.kind = Kind::Partial, .reduction = reduction};
  }
  bool isReplicate() const { return kind == Kind::Replicate; }
  bool isShard() const { return kind == Kind::Shard; }
  bool isHashed() const { return kind == Kind::Hashed; }
  bool isPartial() const { return kind == Kind::Partial; }
  bool isRoot() const { return kind == Kind::Root; }

  /// How many blocks of `dim` a rank holds, or zero if this cuts nothing. `Layout` says in
  /// which sense a hashed part is one.
  int64_t blocksPerRank() const {
    switch (kind) {
    case Kind::Shard:
    case Kind::Hashed:
      return 1;
    case Kind::Zigzag:
      return 2;
    case Kind::Replicate:
    case Kind::Partial:
    case Kind::Root:
      break;
    }
    return 0;
  }
  /// Which of the axis's blocks is the `nth` of those. They ascend.
  int64_t blockOf(int64_t coordinate, int64_t axisSize, int64_t nth) const;
  bool isCut() const { return blocksPerRank() > 0; }
  /// Whether the ranks' parts, laid end to end, may be in another order than the dimension.
  bool permutes() const { return isCut() && !isShard(); }
  bool cuts(int64_t dimension) const { return isCut() && dim == dimension; }
  bool operator==(const Placement &) const = default;
};

/// As it is written in a program.
std::string toString(const Placement &placement);

struct Sharding {
  /// One for each mesh axis.
  std::vector<Placement> placements;
  /// The axes, outermost cut first. Empty for left to right.
  Shape order;

  /// `order`, with the default spelled out.
  Shape nestingOrder() const;
  /// The axes that cut a dimension, outermost first.
  Shape axesCutting(int64_t dim) const;
  /// Those of them down to the innermost that hashes, each with its placement. Spans of two layouts
  /// can be compared only if this is equal.
  std::vector<std::pair<int64_t, Placement>> dealingOf(int64_t dim) const;
  bool hashes(int64_t dim) const { return !dealingOf(dim).empty(); }

  /// The axes whose placement is of this kind.
  Shape axesOf(Placement::Kind kind) const;
  /// The axes on which a reduction is pending, and that reduction.
  Shape pendingAxes() const { return axesOf(Placement::Kind::Partial); }
  std::optional<Reduction> pendingReduction() const;
  /// Whether no `root` leaves the rank out.
  bool includes(const Shape &mesh, int64_t rank) const;
  bool operator==(const Sharding &) const = default;
};

/// The dimensions whose `dealingOf` differs.
Shape redealtDims(const Sharding &from, const Sharding &to);

/// As it is written in a program, but for the mesh: "[shard(0), shard(0)], order = [1, 0]".
std::string toString(const Sharding &sharding);

/// Checks a sharding against a mesh and a shape, in which a negative number is not yet known.
Status verifySharding(const Sharding &sharding, std::span<const int64_t> mesh,
                      std::span<const int64_t> shape);

} // namespace shardroute
