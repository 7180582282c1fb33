// What of a function can be computed when its plan is prepared.
#pragma once

#include "Support.h"

#include <llvm/ADT/SetVector.h>

namespace shardroute {

/// The invariant arguments, and the ops of the dialect that depend on nothing else. Only ops that
/// always run count, so a hoisted `check` raises no false fault.
struct Invariance {
  explicit Invariance(mlir::func::FuncOp function);

  /// The arguments come first.
  llvm::SetVector<mlir::Value> values;
  size_t arguments = 0;
  llvm::SetVector<mlir::Operation *> ops;
};

} // namespace shardroute
