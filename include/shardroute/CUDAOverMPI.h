// Worlds of GPUs in MPI processes.
#pragma once

#include "shardroute/CUDA.h"

#include <mpi.h>

namespace shardroute {

/// Collective over `comm`. The n-th process on a host takes the n-th GPU that it sees, or the only
/// one if the launcher has bound it, and makes that the calling thread's current device. MPI only
/// introduces the ranks, and need not be CUDA-aware.
Result<World> makeCudaMpiWorld(MPI_Comm comm, const WorldOptions &options = {});

} // namespace shardroute
