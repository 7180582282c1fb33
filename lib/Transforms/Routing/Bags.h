// Lowers pooled lookups and their adjoints.
#pragma once

#include "Routing/Choice.h"

namespace shardroute {

/// Leaves those whose table has an open number of rows. Where single rows are to travel, this gives
/// routed gathers and adds, which are still to be lowered. Returns whether there are such.
bool lowerBagOps(mlir::func::FuncOp function, const Setting &setting, const Wishes &wishes,
                 bool explain);

} // namespace shardroute
