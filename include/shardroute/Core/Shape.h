// Shapes of tensors and meshes, their limits, and the sizes of blocks.
#pragma once

#include "shardroute/Status.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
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
/// Where block `part` of that cut starts.
inline int64_t defaultBound(int64_t extent, int64_t parts, int64_t part) {
  return std::min(extent, (extent + parts - 1) / parts * part);
}

/// Where each block starts, followed by where the last one ends.
Shape boundsOf(std::span<const int64_t> sizes);

/// The sizes of a mesh's axes on this many ranks. At most one size is negative, and so open.
Result<Shape> bindMesh(Shape mesh, int64_t ranks);

} // namespace shardroute
