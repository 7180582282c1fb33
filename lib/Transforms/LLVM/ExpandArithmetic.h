// What the lowerings for the CPU and for the GPU share.
#pragma once

#include <mlir/IR/Operation.h>

namespace shardroute {

/// Rewrites in simpler ops those of `arith` and `math` that upstream lowers wrongly or not at all.
void expandArithmetic(mlir::Operation *root);

/// Removes `fastmath`, `overflow` and `exact`. Folders and LLVM would use them in some ranks' code
/// and not in others'. An op as its user wrote it keeps `reassoc`, which propagation reads.
void dropPromises(mlir::Operation *op, bool isAsWritten);

/// For the LLVM dialect, whose load of an i1 is undefined for a byte above 1. Any byte but 0 is
/// true.
void loadTruthsAsBytes(mlir::Operation *root);

} // namespace shardroute
