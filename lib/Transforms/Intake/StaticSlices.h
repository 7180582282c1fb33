#pragma once

#include <mlir/IR/DialectRegistry.h>

namespace shardroute {

/// Lets bufferization compare static slices by their numbers. The first model of an interface
/// stays, so this must precede upstream's models for the bufferization of `tensor`.
void registerStaticSliceComparison(mlir::DialectRegistry &registry);

} // namespace shardroute
