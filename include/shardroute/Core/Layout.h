// Shard arithmetic: from a shape, a sharding and a rank, the part that the rank holds.
// Passes, file I/O and the API all ask here.
#pragma once

#include "shardroute/Core/Sharding.h"
#include "shardroute/Span.h"

namespace shardroute {

/// The ranks of a mesh that differ only along some of its axes form a group. Its members are
/// numbered row-major along those axes as they are listed, and the groups along the other axes.
class RankGroups {
public:
  RankGroups(Shape mesh, Shape axes);

  int64_t size() const { return size_; }
  int64_t count() const { return product(mesh_) / size_; }
  int64_t memberOf(int64_t rank) const { return along(axes_, rank); }
  int64_t groupOf(int64_t rank) const { return along(others_, rank); }
  int64_t rankAt(int64_t group, int64_t member) const;
  /// The first member of the rank's group.
  int64_t leaderOf(int64_t rank) const { return rankAt(groupOf(rank), 0); }

private:
  int64_t along(const Shape &axes, int64_t rank) const;

  Shape mesh_, strides_, axes_, others_;
  int64_t size_ = 1;
};

/// Many ranks exchange in rounds. A rank's number is taken as digits, and in each round it meets
/// only those that differ in one. These are the digits' radices, the most significant first. There
/// are none if one flat exchange serves: for up to 16 ranks, or a prime number of them.
Shape radicesOf(int64_t ranks);

/// Adds a span that starts no earlier than the last one ends.
void appendSpan(Spans &spans, Span span);
int64_t extentOf(const Spans &spans);

/// What one rank holds of a tensor. Along each dimension, its local tensor has the spans' positions
/// one after another.
struct Part {
  std::vector<Spans> dims;
  /// False on a rank that `root` leaves out, which then has no spans.
  bool present = true;

  static Part whole(std::span<const int64_t> shape);

  Shape shape() const;
  /// Zero where it is absent, even for a scalar.
  int64_t elements() const { return present ? product(shape()) : 0; }
  bool operator==(const Part &) const = default;
};

/// The elements that are in both.
Part intersect(const Part &a, const Part &b);

/// A tensor of known shape, placed on a mesh of known size whose ranks are numbered row-major.
class Layout {
public:
  static Result<Layout> create(Shape mesh, Shape shape, Sharding sharding);

  /// The layout under which rank `r` holds a tensor of `localShapes[r]`, with open sizes bound.
  /// The shapes of ranks that `root` leaves out are ignored.
  static Result<Layout> fromLocalShapes(Shape mesh, Sharding sharding,
                                        std::span<const Shape> localShapes);

  const Shape &shape() const { return shape_; }
  const Sharding &sharding() const { return sharding_; }
  const Shape &mesh() const { return mesh_; }
  int64_t ranks() const { return product(mesh_); }

  Shape coordinates(int64_t rank) const;
  /// Along a hashed dimension, its spans count in dealt order: a hashed cut lays its ranks'
  /// positions end to end, and is then a cut into blocks.
  Part part(int64_t rank) const;
  /// The same with the true positions, which takes a span for nearly each of a hashed dimension.
  Part scatteredPart(int64_t rank) const;
  /// The position in the whole of each that the rank holds of a dimension.
  Shape positions(int64_t rank, int64_t dim) const;
  /// What a coordinate of an axis keeps of the positions that the outer cuts have left.
  Spans cut(int64_t axis, int64_t coordinate, int64_t extent) const;

  /// The extents of the ranks' parts, with `differing` where those are not all equal.
  Shape commonShape(int64_t differing) const;

  /// Whether `rank` is the first of the ranks that hold the same part. Those ranks' parts tile the
  /// tensor.
  bool isFirstHolder(int64_t rank) const;
  bool isPartial() const { return sharding_.pendingReduction().has_value(); }

private:
  Layout(Shape mesh, Shape shape, Sharding sharding);

  Shape mesh_;
  Shape shape_;
  Sharding sharding_;
  /// For each axis with given sizes, their bounds.
  std::vector<Shape> bounds_;
};

} // namespace shardroute
