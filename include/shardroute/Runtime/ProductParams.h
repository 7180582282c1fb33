// The parameters of a matrix product, in words as those of KernelParams.h are.
#pragma once

#include "shardroute/Core/Elements.h"

namespace shardroute::runtime {

/// Where the elements of a batch of matrices lie. Distances are in elements.
struct MatrixLayout {
  int64_t batchStride;
  /// Between rows, or if `transposed` between columns. Each of those is contiguous.
  int64_t lineStride;
  int64_t transposed;
};

/// Adds `left` [batches, rows, depth] times `right` [batches, depth, columns] to `result`
/// [batches, rows, columns], which is never transposed. The type is f32 or f64, and is not
/// narrowed. Extents and line strides are positive, and fit an int. The two factors may overlap.
struct ProductParams {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ElementType type;
  /// The result is not read, and counts as holding zeros.
  int64_t fresh;
  MatrixLayout left, right, result;
};

} // namespace shardroute::runtime
