// What of a function can be computed when its plan is prepared.
#pragma once

#include "Support/Support.h"

#include <llvm/ADT/SetVector.h>

namespace shardroute {

/// Whether the op is a tensor constant that does not become a fill.
bool isStoredInCode(mlir::Operation *op);

/// The invariant arguments and stored constants, and the ops on tensors that depend on nothing
/// else. Only ops that always run count, so a hoisted `check` raises no false fault.
struct Invariance {
  explicit Invariance(mlir::func::FuncOp function);

  /// Whether the op would count, if it always ran.
  bool wouldKeep(mlir::Operation *op) const;

  llvm::SmallVector<mlir::Value> arguments;
  llvm::SetVector<mlir::Value> values;
  /// Without the constants.
  llvm::SetVector<mlir::Operation *> ops;
};

} // namespace shardroute
