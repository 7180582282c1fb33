// `cudaMalloc` and `cudaFree` may wait for every GPU of the process, and so for a peer's exchange
// that waits for this rank. Memory from a pool never does.
#pragma once

#include "shardroute/Runtime/Device/GpuAllocator.h"

#include <memory>

namespace shardroute::runtime::cuda {

/// On the GPU's default pool.
Result<std::shared_ptr<GpuAllocator>> makePoolAllocator(int gpu);

} // namespace shardroute::runtime::cuda
