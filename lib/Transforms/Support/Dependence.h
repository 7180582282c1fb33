// What depends on a scalar, also through loops and branches.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Calls `check(use, source)` for each use that depends on one of the sources, until one fails.
llvm::LogicalResult
trace(llvm::ArrayRef<mlir::Value> sources,
      llvm::function_ref<llvm::LogicalResult(mlir::OpOperand &, mlir::Value)> check);

/// The scalars that are read from the function's tensors.
llvm::SmallVector<mlir::Value> contentsOf(mlir::func::FuncOp function);

/// Whether the use is a loop's bound or step, or a branch's condition.
bool steersControl(mlir::OpOperand &use);

/// The loops and branches that may differ between ranks, each with a value that makes it so.
llvm::DenseMap<mlir::Operation *, mlir::Value> controlThatVaries(mlir::func::FuncOp function);

} // namespace shardroute
