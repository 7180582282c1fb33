// The reference for the ops on bags.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Computes the results of an op on whole tensors by plain loops, which are put before it.
llvm::SmallVector<mlir::Value> writeAsLoops(BagsOpInterface op, bool widenF32);

} // namespace shardroute
