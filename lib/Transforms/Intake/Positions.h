// Turns reads and writes at computed positions into index ops, whose positions stay on the device.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Whether the use is a position or an offset that may therefore depend on the contents of tensors.
bool canBecomeIndex(mlir::OpOperand &use);

/// For static types. Returns whether anything has changed.
bool rewritePositions(mlir::func::FuncOp function);

// These two serve the one above. `fromData` has the scalars that depend on contents.

/// For the first `tensor.extract` in the op's body that needs it. Returns the new op, or null.
mlir::linalg::LinalgOp rewriteOneRead(mlir::linalg::LinalgOp op,
                                      llvm::DenseSet<mlir::Value> &fromData);
/// The part of a body that computes these scalars, in order. Nothing if that has regions.
std::optional<llvm::SetVector<mlir::Value>> sliceOfBody(mlir::Block &body,
                                                        mlir::ValueRange scalars);

/// `table[indices]` from `dim` on, in which no position may be negative.
mlir::Value buildRead(mlir::ImplicitLocOpBuilder &builder, mlir::Value table,
                      mlir::ValueRange indices, int64_t dim, bool isPerElement = false);

} // namespace shardroute
