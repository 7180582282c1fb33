// The limits on a program's size.
#pragma once

#include <mlir/Pass/Pass.h>

namespace shardroute {

/// Refuses a program that is too large, or would be once its calls are inlined.
std::unique_ptr<mlir::Pass> createVerifySizePass();

} // namespace shardroute
