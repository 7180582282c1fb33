// The `faults` result of the ops that route.
#pragma once

#include <cstdint>

namespace shardroute::runtime {

/// What routing found wrong with an index. A position equal to `ignore` is never wrong.
struct RouteFaults {
  struct First {
    int64_t found;
    int64_t position;
  };
  /// The first position outside [0, extent), and the first outside [-extent, extent).
  First plain, wrapped;
};

} // namespace shardroute::runtime
