// Which tensors are computed where they are read, instead of being stored.
#pragma once

#include "Support/Support.h"

namespace shardroute {

struct FusionChoice {
  explicit FusionChoice(mlir::func::FuncOp function);

  /// The ops whose results are stored, last first. Each becomes one loop nest.
  llvm::SmallVector<mlir::linalg::LinalgOp> roots;
  /// The results of pointwise ops, and the views of them, that roots compute for themselves.
  llvm::DenseSet<mlir::Value> inlined;
};

/// The extents of the loops of a root. Those of a pointwise one run over its result.
llvm::SmallVector<int64_t> loopsOfRoot(mlir::linalg::LinalgOp root);

} // namespace shardroute
