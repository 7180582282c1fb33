// Walking a part of a row-major tensor.
#pragma once

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::tool {

/// Calls `visit(inWhole, inPart, count)` for each run of elements that is contiguous both in the
/// tensor and in the part, until one fails.
template <typename Visit>
Status forEachRun(const Shape &whole, const Part &part, Visit visit) {
  if (part.elements() == 0)
    return {};
  // A run spans the last dimension that is cut, and all after it.
  size_t cutDims = whole.size();
  while (cutDims > 0 && extentOf(part.dims[cutDims - 1]) == whole[cutDims - 1])
    --cutDims;
  if (cutDims == 0)
    return visit(0, 0, product(whole));
  int64_t inPart = 0;
  auto walk = [&](auto &self, size_t dim, int64_t inWhole) -> Status {
    const int64_t stride = product(std::span(whole).subspan(dim + 1));
    for (Span span : part.dims[dim]) {
      if (dim + 1 == cutDims) {
        SHARDROUTE_TRY(visit(inWhole + span.start * stride, inPart, span.size * stride));
        inPart += span.size * stride;
        continue;
      }
      for (int64_t position = span.start; position < span.end(); ++position)
        SHARDROUTE_TRY(self(self, dim + 1, inWhole + position * stride));
    }
    return {};
  };
  return walk(walk, 0, 0);
}

/// The coordinates of the element at a row-major position.
inline Shape unflatten(int64_t position, const Shape &shape) {
  Shape coordinates(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
    coordinates[dim] = position % shape[dim];
  return coordinates;
}

} // namespace shardroute::tool
