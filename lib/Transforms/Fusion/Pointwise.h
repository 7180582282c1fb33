// Tensors of which any element can be computed by itself, in a few steps.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Whether the op has one result, each element of which takes one pass through the body, or so few
/// that they can be unrolled.
bool isPointwise(mlir::linalg::LinalgOp op);

/// For a pointwise op: the values of its loops in each pass for the element at `position`, in
/// order. They are functions of what `position` is a function of.
llvm::SmallVector<mlir::AffineMap> passesFor(mlir::linalg::LinalgOp op, mlir::AffineMap position);

/// For a slice or a reshape: where each element lies in the source, if that is a linear function.
/// Otherwise null.
mlir::AffineMap sourcePositions(mlir::Operation *view);

} // namespace shardroute
