// Shard arithmetic: from a shape, a sharding and a rank, the box that the rank holds.
// Passes, file I/O and the API all ask here.
#pragma once

#include "shardroute/Runtime/Elements.h"
#include "shardroute/Status.h"

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace shardroute {

using Shape = std::vector<int64_t>;

/// The most ranks in a mesh.
inline constexpr int64_t maxRanks = int64_t{1} << 20;
/// The most elements in a tensor, leaving out empty dimensions. Far beyond any memory, and low
/// enough that sizes in bytes, and sums of many of them, cannot overflow.
inline constexpr int64_t maxElements = int64_t{1} << 52;

/// The product of the extents, or a failure if one is negative or they pass `maxElements`.
Result<int64_t> countElements(std::span<const int64_t> shape);

/// The product of extents that are known to pass `countElements`.
int64_t product(std::span<const int64_t> shape);

/// A shape as options spell it: "10x3", or "scalar".
std::string shapeOption(std::span<const int64_t> shape);
Result<Shape> parseShape(std::string_view option);

/// The default cut: ceil(extent / parts) each, until they run out.
Shape defaultSizes(int64_t extent, int64_t parts);

/// Where each block starts, followed by where the last one ends.
Shape boundsOf(std::span<const int64_t> sizes);

/// The sizes of a mesh's axes on this many ranks. At most one size is negative, and so open.
Result<Shape> bindMesh(Shape mesh, int64_t ranks);

/// What the ranks along one mesh axis hold.
struct Placement {
  enum class Kind : uint8_t { Replicate, Shard, Partial };

  Kind kind = Kind::Replicate;
  /// For `Shard`: the dimension that is cut, and the blocks' sizes unless they are the default.
  int64_t dim = 0;
  Shape sizes;
  /// For `Shard`: `sizes = ?`. Stands for the default cut until it is bound.
  bool openSizes = false;
  /// For `Partial`.
  Reduction reduction = Reduction::Sum;

  static Placement shard(int64_t dim, Shape sizes = {}) {
    return {.kind = Kind::Shard, .dim = dim, .sizes = std::move(sizes)};
  }
  static Placement partial(Reduction reduction) {
    return {.kind = Kind::Partial, .reduction = reduction};
  }
  bool isReplicate() const { return kind == Kind::Replicate; }
  bool isShard() const { return kind == Kind::Shard; }
  bool isPartial() const { return kind == Kind::Partial; }
  bool cuts(int64_t dimension) const { return isShard() && dim == dimension; }
  bool operator==(const Placement &) const = default;
};

/// As it is written in a program.
std::string toString(const Placement &placement);

struct Sharding {
  /// One for each mesh axis.
  std::vector<Placement> placements;
  /// The axes, outermost cut first. Empty for left to right.
  Shape order;

  bool operator==(const Sharding &) const = default;
};

/// Checks a sharding against a mesh and a shape, in which a negative number is not yet known.
Status verifySharding(const Sharding &sharding, std::span<const int64_t> mesh,
                      std::span<const int64_t> shape);

struct Box {
  Shape offset;
  Shape shape;
};

/// Empty along a dimension where the two do not meet.
Box intersect(const Box &a, const Box &b);

/// A tensor of known shape, placed on a mesh of known size whose ranks are numbered row-major.
class Layout {
public:
  static Result<Layout> create(Shape mesh, Shape shape, Sharding sharding);

  /// The layout under which rank `r` holds a tensor of `localShapes[r]`, with open sizes bound.
  static Result<Layout> fromLocalShapes(Shape mesh, Sharding sharding,
                                        std::span<const Shape> localShapes);

  const Shape &shape() const { return shape_; }
  const Sharding &sharding() const { return sharding_; }
  int64_t ranks() const { return product(mesh_); }

  Shape coordinates(int64_t rank) const;
  Box box(int64_t rank) const;
  /// Whether `rank` is the first of the ranks that hold the same box. Those ranks' boxes tile the
  /// tensor.
  bool isFirstHolder(int64_t rank) const;
  bool isPartial() const;

private:
  Layout(Shape mesh, Shape shape, Sharding sharding);

  Shape mesh_;
  Shape shape_;
  Sharding sharding_;
  /// For each axis with given sizes, their bounds.
  std::vector<Shape> bounds_;
};

} // namespace shardroute
