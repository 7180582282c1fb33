#include "shardroute/CUDAOverMPI.h"

#include "Backends/Mpi.h"

namespace shardroute::tool {
namespace {

int launch(const Launch &launch) { return launchUnderMpi(launch, makeCudaMpiWorld); }

const bool registered = registerBackend({"cuda", true, launch});

} // namespace
} // namespace shardroute::tool
