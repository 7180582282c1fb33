// How convolutions, pools and stencils read their inputs, as their indexing maps tell it.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// A position that is `constant` plus each loop's counter times its coefficient.
struct LinearPosition {
  /// Nothing if it divides.
  static std::optional<LinearPosition> of(mlir::AffineExpr position, unsigned loops);

  /// The least and the greatest position, under loops that all have steps.
  std::pair<int64_t, int64_t> range(llvm::ArrayRef<int64_t> extents) const;

  int64_t constant;
  Shape coefficients;
};

/// An input, traced back through slices and a pad.
struct TracedInput {
  static TracedInput of(mlir::Value input, mlir::AffineMap map);

  mlir::Value source;
  /// These may pass the ends of the source.
  mlir::AffineMap positions;
  /// What is read there. Null if nothing was padded.
  mlir::TypedAttr fill;
};

struct WindowedInput : TracedInput {
  /// Step i of `loop` reads from `stride * i + first` to `stride * i + last`.
  struct Dim {
    /// Absent where the position is a constant.
    std::optional<unsigned> loop;
    int64_t stride, first, last;
    /// False where the loop just runs over the dimension.
    bool slides;
  };

  /// Nothing unless a window slides over the input, and each loop moves one of its dimensions.
  static std::optional<WindowedInput> of(mlir::linalg::LinalgOp op, mlir::OpOperand &input);

  llvm::SmallVector<Dim> dims;
};

} // namespace shardroute
