// Builds a `linalg.generic` that runs over the loops of another structured op.
#pragma once

#include "Gradients/Term.h"
#include "Support/Windows.h"

#include <mlir/IR/IRMapping.h>

namespace shardroute::gradients {

class AdjointLoops {
public:
  /// The body starts as a copy of the op's. Whatever is not used in the end is left out.
  explicit AdjointLoops(mlir::linalg::LinalgOp op);

  /// The element of `tensor` that `map` gives in each iteration.
  Term read(mlir::Value tensor, mlir::AffineMap map);
  /// What stands here for a value that the op's body uses.
  mlir::Value copyOf(mlir::Value value) const { return copies.lookupOrDefault(value); }
  /// The copies of the ops of the op's body.
  const llvm::SmallVector<mlir::Operation *> &copiedOps() const { return copied; }

  /// Whether `sum` can write by `map`: each position is a loop of its own, or a constant.
  static bool canWrite(mlir::AffineMap map);
  /// Builds the op with `outside`. Each element of the tensor or scalar that this gives is the sum
  /// of `term` over the iterations that `map` takes to it.
  mlir::Value sum(mlir::ImplicitLocOpBuilder &outside, mlir::Value term, mlir::AffineMap map,
                  mlir::Type type) &&;

  /// Likewise the largest of integers that are not negative.
  mlir::Value largest(mlir::ImplicitLocOpBuilder &outside, mlir::Value term, mlir::AffineMap map,
                      mlir::Type type) &&;

  /// Whether the op's maps are linear, and a window with a stride has one forward loop within it.
  static bool canWriteWindows(mlir::linalg::LinalgOp op, const WindowedInput &input);
  /// Likewise, for the source of a windowed input of the op.
  mlir::Value sumOverWindows(mlir::ImplicitLocOpBuilder &outside, mlir::Value term,
                             mlir::linalg::LinalgOp op, const WindowedInput &input,
                             mlir::Type accumulator) &&;

  /// Appends to the body.
  mlir::ImplicitLocOpBuilder builder;

private:
  /// `map` is a projected permutation.
  mlir::Value sumInto(mlir::ImplicitLocOpBuilder &outside, mlir::Value term, mlir::AffineMap map,
                      mlir::RankedTensorType type);
  mlir::Value widened(mlir::Value term, mlir::Type wide);
  void dropUnusedInputs(mlir::AffineMap outputMap);

  std::unique_ptr<mlir::Block> body = std::make_unique<mlir::Block>();
  /// One of each for every argument of the body.
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<mlir::AffineMap> maps;
  mlir::IRMapping copies;
  bool takesLargest = false;
  llvm::SmallVector<mlir::Operation *> copied;
};

} // namespace shardroute::gradients
