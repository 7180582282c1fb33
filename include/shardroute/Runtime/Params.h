// The parameter structs of all kernels and calls. The .td files under lib/Runtime describe them.
#pragma once

#include "shardroute/Core/Elements.h"

#include <cstdint>

namespace shardroute::runtime {

enum class Pooling : int64_t { Sum, Mean, Max };

/// The name under which a collective shows in messages and traces.
enum class CollectiveKind : int64_t { AllToAll, AllGather, Broadcast, Scatter, Gather };

struct NoParams {};

constexpr int64_t roundUp(int64_t bytes, int64_t unit) {
  return unit > 1 ? (bytes + unit - 1) / unit * unit : bytes;
}

#define GET_PARAMS
#include "shardroute/Runtime/Generated.inc"

} // namespace shardroute::runtime
