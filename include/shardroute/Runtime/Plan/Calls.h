// The C functions that generated code calls. Each takes the context, then a constant that holds
// its parameters followed by its tables of bounds, then its buffers. The .td files under
// lib/Runtime describe them.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Exchanges/Collectives.h"
#include "shardroute/Runtime/Exchanges/Jagged.h"
#include "shardroute/Runtime/Exchanges/NodeRoutes.h"
#include "shardroute/Runtime/Exchanges/Peers.h"
#include "shardroute/Runtime/Exchanges/Scratch.h"

#include <cstddef>
#include <span>

namespace shardroute::runtime {

struct PlanState;

/// Generated code is given an array of these: one for the world, and one for each of its groups.
struct CallContext {
  Rank &rank;
  /// The rank's handle for each of the code's sites.
  std::span<const int64_t> sites;
  PlanState &state;
};

/// The `owner` of the code that is running.
const void *ownerOfCode(const CallContext &context);

struct RuntimeFunction {
  const char *name;
  void *address;
};

/// All of the functions below, for a JIT to link against.
std::span<const RuntimeFunction> runtimeFunctions();

extern "C" {
#define GET_CALL_DECLARATIONS
#include "shardroute/Runtime/Generated.inc"
}

} // namespace shardroute::runtime
