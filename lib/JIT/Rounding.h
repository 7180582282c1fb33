// How far a program's results may be from the reference's.
#pragma once

#include "shardroute/JIT/Source.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace shardroute::jit {

/// Sets `sumsFloats`, and `mayCancel` of each result. Calls have been inlined.
void analyzeRounding(mlir::func::FuncOp entry, Source &source);

} // namespace shardroute::jit
