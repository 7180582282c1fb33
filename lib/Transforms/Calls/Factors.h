// Sums of products whose factors a library cannot read as they lie.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Whether the op adds up, in f32 or f64, the products of its two inputs, perhaps widened.
bool sumsProducts(mlir::linalg::LinalgOp op);
/// For such an op: whether an input has narrower elements than the sum.
bool widensFactors(mlir::linalg::LinalgOp op);

/// If it pays, gives such an op copies of its factors that are plain matrices of the sum's type.
void copyFactors(mlir::linalg::LinalgOp op, DLDeviceType device);

} // namespace shardroute
