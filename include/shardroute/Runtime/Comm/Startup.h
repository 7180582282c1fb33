#pragma once

#include "shardroute/World.h"

#include <algorithm>

namespace shardroute::runtime {

/// How long processes wait for each other to start or end. A time-out that suits a call may be too
/// short for that.
inline std::chrono::milliseconds startupTimeout(const WorldOptions &options) {
  return std::max<std::chrono::milliseconds>(options.timeout, std::chrono::seconds(5));
}

} // namespace shardroute::runtime
