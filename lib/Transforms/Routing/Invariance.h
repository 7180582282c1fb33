// What of a function can be computed when its plan is prepared.
#pragma once

#include "Support/Support.h"

#include <llvm/ADT/SetVector.h>

namespace shardroute {

/// Whether the op is a tensor constant that does not become a fill.
bool isStoredInCode(mlir::Operation *op);

/// Whether the op may run where it would not have. Unlike MLIR's, our integer division never traps.
bool isHarmless(mlir::Operation *root);

/// The invariant arguments and stored constants, and the ops on tensors that depend on nothing
/// else. Only ops that always run count, so a hoisted `check` raises no false fault.
struct Invariance {
  explicit Invariance(mlir::func::FuncOp function);

  /// Adds the values within loops and branches that will count once index ops are lowered. All of
  /// such an op but its `check` then leaves them, unless it becomes a node's op.
  void countNested(mlir::func::FuncOp function);

  /// Whether the op would count, if it always ran.
  bool wouldKeep(mlir::Operation *op) const;

  llvm::SmallVector<mlir::Value> arguments;
  llvm::SetVector<mlir::Value> values;
  /// Without the constants.
  llvm::SetVector<mlir::Operation *> ops;
};

} // namespace shardroute
