// Worlds of GPUs that exchange through NCCL. Without a driver, or with too few GPUs, making one
// fails with `StatusCode::Unavailable`.
#pragma once

#include "shardroute/World.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <vector>

namespace shardroute {

/// Rank r is on GPU r of this process. Each needs a thread of its own.
Result<std::vector<World>> makeCudaThreadWorlds(int ranks, const WorldOptions &options = {});

/// Collective over `comm`, which must have nothing outstanding. It carries one broadcast, from
/// which the world makes a communicator that shares nothing with it. `stream` is on the GPU of
/// `comm`, and must outlive the world.
Result<World> makeCudaWorld(ncclComm_t comm, cudaStream_t stream, const WorldOptions &options = {});

/// The stream on which a CUDA world's calls are ordered. A graph that is captured from it keeps
/// what it uses of plans, residuals and the world.
Result<cudaStream_t> cudaStreamOf(const World &world);

} // namespace shardroute
