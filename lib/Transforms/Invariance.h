// What of a function can be computed when its plan is prepared.
#pragma once

#include "Support.h"

#include <llvm/ADT/SetVector.h>

namespace shardroute {

/// Whether the op is a tensor constant that does not become a fill.
bool isStoredInCode(mlir::Operation *op);

/// The invariant arguments and stored constants, and the ops on tensors that depend on nothing
/// else. Only ops that always run count, so a hoisted `check` raises no false fault.
struct Invariance {
  explicit Invariance(mlir::func::FuncOp function);

  llvm::SmallVector<mlir::Value> arguments;
  llvm::SetVector<mlir::Value> values;
  /// Without the constants.
  llvm::SetVector<mlir::Operation *> ops;
};

/// Moves pure ops on invariants out of branches, so that they count as invariant too.
void liftInvariantsOutOfBranches(mlir::func::FuncOp function);

} // namespace shardroute
