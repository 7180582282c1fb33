// The inputs of a structured op that reach a rank with halos.
#pragma once

#include "Partition/Rules/Rule.h"
#include "Support/Windows.h"

namespace shardroute {

struct Stencil {
  /// The inputs that read one tensor alike, and so share an exchange.
  struct Source {
    /// By the numbers of the operands.
    llvm::SmallVector<std::pair<unsigned, WindowedInput>, 1> inputs;
    /// What they read together. Those of the stencil's loops slide.
    llvm::SmallVector<WindowedInput::Dim> dims;

    const WindowedInput &first() const { return inputs.front().second; }
    std::optional<int64_t> dimOf(unsigned loop) const;
  };

  /// It has no sources if the op has no windows that halos could serve.
  static Stencil of(mlir::linalg::LinalgOp op);

  /// Null for an operand that is read as it is.
  const WindowedInput *inputOf(unsigned operand) const;
  /// An operand that is read as it is, with the dimension that the loop runs over.
  std::optional<std::pair<unsigned, int64_t>> anchorOf(mlir::linalg::LinalgOp op,
                                                       unsigned loop) const;

  /// In ascending order. Each moves a window over every source.
  llvm::SmallVector<unsigned> loops;
  llvm::SmallVector<Source, 1> sources;
};

/// About what reaches the busiest rank.
double haloBytes(const Stencil &stencil, Grid &grid, const OpSharding &plan);
/// Builds the exchanges, and the op on each tile of a rank's steps.
mlir::Operation *buildStencil(const Stencil &stencil, const LocalOp &local);

/// Makes each `linalg.index` of a local op count in whole tensors again, but for some loops.
void shiftIndices(const LocalOp &local, mlir::linalg::LinalgOp copy,
                  llvm::ArrayRef<unsigned> except = {});

} // namespace shardroute
