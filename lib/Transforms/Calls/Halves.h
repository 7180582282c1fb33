// Calls that have been split in two, so that kernels can run between.
#pragma once

#include "Calls/Calls.h"

namespace shardroute {

inline bool isFirstHalf(mlir::Operation *op) {
  return llvm::isa<calls::HaloBegin, calls::MoveBegin, calls::ReduceScatterBegin,
                   calls::AllReduceBegin>(op);
}

inline bool isSecondHalf(mlir::Operation *op) {
  return llvm::isa<calls::HaloEnd, calls::MoveEnd, calls::ReduceScatterEnd, calls::AllReduceEnd>(
      op);
}

} // namespace shardroute
