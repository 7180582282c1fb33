// Memory that runs out inside MLIR or LLVM ends the process, so we look before we enter them.
#pragma once

#include "shardroute/Status.h"

namespace shardroute::jit {

/// Fails unless the process may still map what compiling a program of ordinary size takes.
Status verifyHeadroom();

} // namespace shardroute::jit
