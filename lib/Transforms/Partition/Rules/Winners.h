// Reductions that find an extreme element together with its position.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// If the op is an argmax or an argmin, replaces it with plain reductions, which can be cut.
/// Returns whether it did.
bool splitSearchForWinner(mlir::linalg::LinalgOp op);

} // namespace shardroute
