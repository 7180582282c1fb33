// A `Device` that does all work at once, on the calling thread.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

namespace shardroute::runtime {

/// It has no kernels yet; see `makeCpuDevice`.
std::unique_ptr<Device> makeBareCpuDevice();

} // namespace shardroute::runtime
