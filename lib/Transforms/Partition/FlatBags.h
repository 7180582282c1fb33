// Bags of a flat index that is cut between many ranks.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Rewrites such ops as index ops on a rank's own entries, where assembling the index would cost
/// more.
void keepFlatIndicesCut(mlir::func::FuncOp function, MeshOp mesh);

} // namespace shardroute
