// Comparisons of a structured op's loop counters that its extents decide.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Bypasses each `arith.select` on a linear function of the counters being below a constant, if
/// that holds in every step. The gradient of a window has such tests, which only the tiles at the
/// tensor's ends need. Without them the other tiles are equal, and share their code.
void bypassSelectsThatAlwaysHold(mlir::linalg::LinalgOp op);

} // namespace shardroute
