// Scalars that are read from buffers, and which the host therefore never sees.
#pragma once

#include "GPU/Builders.h"

namespace shardroute {

/// Moves the loads and stores outside of `scf.parallel`, and the arithmetic on what they load, into
/// loops over one thread. Fails if the host would need such a scalar.
llvm::LogicalResult keepScalarsOnDevice(mlir::func::FuncOp function);

} // namespace shardroute
