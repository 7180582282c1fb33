// What a sort means, in loops that share nothing with its kernels.
#pragma once

#include "Support/Support.h"

namespace shardroute {

mlir::Value writeAsLoops(ArgsortOp op);

} // namespace shardroute
