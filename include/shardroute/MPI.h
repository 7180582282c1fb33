// Worlds made of MPI processes.
#pragma once

#include "shardroute/World.h"

#include <mpi.h>

namespace shardroute {

/// Collective over `comm`, which is duplicated, so the caller's own messages are never disturbed.
/// The caller initializes and finalizes MPI. After `StatusCode::Aborted`, end the job with
/// `MPI_Abort`: `MPI_Finalize` would wait for the missing rank.
///
/// Each rank reserves address space for the memory of the others on its node, so that what
/// `World::allocate` gives can be read in place. See `WorldOptions::shareMemory`.
Result<World> makeMpiWorld(MPI_Comm comm, const WorldOptions &options = {});

} // namespace shardroute
