// What the ways of making a CUDA world share.
#pragma once

#include "Comm/Agreement.h"
#include "Comm/NCCL/Nccl.h"
#include "Comm/NCCL/ProcessPeers.h"
#include "Device/CUDA/Stream.h"
#include "shardroute/World.h"

namespace shardroute::runtime::cuda {

/// The number of GPUs that this process sees, if it is at least `wanted` and the libraries will do.
Result<int> countGpus(int wanted);

/// Not collective, but `connect` must follow on all ranks.
Result<World> assembleWorld(std::unique_ptr<Nccl> nccl, const std::shared_ptr<Stream> &stream,
                            const WorldOptions &options, std::shared_ptr<ProcessPeers> peers);

/// Collective. Opens the links that `wait` and host messages use, and maps peer memory.
Status connect(World &world, const WorldOptions &options);

/// Collective. A rank on GPU `gpu` of this process, or the same failure on all ranks.
Result<World> joinProcesses(const Founders &founders, int gpu, const WorldOptions &options);

} // namespace shardroute::runtime::cuda
