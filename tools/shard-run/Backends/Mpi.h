#pragma once

#include "Backends/Backend.h"
#include "shardroute/MPI.h"

namespace shardroute::tool {

using MakeMpiWorld = Result<World> (*)(MPI_Comm, const WorldOptions &);

/// Starts and ends MPI around the job.
int launchUnderMpi(const Launch &launch, MakeMpiWorld makeWorld);

} // namespace shardroute::tool
