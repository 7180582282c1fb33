// Shape refinement, which binds `?` for a whole program and for one rank alike.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Within this of zero, neither a loop's counter nor its number of steps can overflow.
inline constexpr int64_t maxLoopNumber = int64_t{1} << 62;

/// Reads a `shapes` option. Reports an error unless it is empty or has `count` entries.
mlir::FailureOr<std::vector<Shape>> parseShapes(mlir::func::FuncOp function,
                                                llvm::ArrayRef<std::string> option, size_t count);

/// Gives the arguments these shapes, unless there are none, and makes every type in the function
/// static. Reports an error where shapes contradict each other or stay open. Index ops that have
/// been folded into plain ones have no gradients.
llvm::LogicalResult refineShapes(mlir::func::FuncOp function, llvm::ArrayRef<Shape> arguments,
                                 bool foldsIndexOps = true);

/// The value under casts that only forget extents.
mlir::Value mostStatic(mlir::Value value);

/// Says why the op does not fit what is known of its operands' shapes and values, as in "has the
/// size -1, but needs ...".
Status verifyFit(mlir::Operation *op);

/// The sizes of a slice along the dimensions that its tensor has.
template <typename Slice>
llvm::SmallVector<mlir::OpFoldResult> keptSizes(Slice op) {
  const llvm::SmallBitVector dropped = op.getDroppedDims();
  llvm::SmallVector<mlir::OpFoldResult> kept;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped[dim])
      kept.push_back(size);
  return kept;
}

/// Rewrites `tensor.splat`, `generate` and `reshape`, and `linalg.softmax`, as other ops.
void populateDecompositionPatterns(mlir::RewritePatternSet &patterns);
/// Rewrites the index ops that are not plain, and `top_k`, once they are local.
/// That ends when `contradiction` says that some op does not fit its operands.
void populateIndexDecompositionPatterns(mlir::RewritePatternSet &patterns,
                                        const bool &contradiction);
/// Says what is wrong with an op that the first had to leave.
llvm::LogicalResult verifyDecomposed(mlir::Operation *op);

/// Removes ops that turn out to work on no elements.
void populateEmptyTensorPatterns(mlir::RewritePatternSet &patterns);

} // namespace shardroute
