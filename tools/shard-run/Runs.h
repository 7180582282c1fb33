// Walking a box of a row-major tensor.
#pragma once

#include "shardroute/Runtime/Errors.h"
#include "shardroute/Runtime/Layout.h"

namespace shardroute::tool {

/// Calls `visit(inWhole, inBox, count)` for each longest run of elements that is contiguous both in
/// the tensor and in the box, until one fails.
template <typename Visit>
Status forEachRun(const Shape &whole, const Box &box, Visit visit) {
  // A run spans the last dimension that is cut, and all after it.
  size_t runDim = whole.size();
  int64_t run = 1;
  while (runDim > 0) {
    run *= box.shape[--runDim];
    if (box.shape[runDim] != whole[runDim])
      break;
  }
  for (int64_t inBox = 0, count = product(box.shape); inBox < count; inBox += run) {
    int64_t inWhole = 0, stride = 1, rest = inBox / run;
    for (size_t dim = whole.size(); dim-- > 0; stride *= whole[dim]) {
      inWhole += stride * (box.offset[dim] + (dim < runDim ? rest % box.shape[dim] : 0));
      rest /= dim < runDim ? box.shape[dim] : 1;
    }
    SHARDROUTE_TRY(visit(inWhole, inBox, run));
  }
  return {};
}

/// The coordinates of the element at a row-major position.
inline Shape unflatten(int64_t position, const Shape &shape) {
  Shape coordinates(shape.size());
  for (size_t dim = shape.size(); dim-- > 0; position /= shape[dim])
    coordinates[dim] = position % shape[dim];
  return coordinates;
}

} // namespace shardroute::tool
