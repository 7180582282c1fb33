#include "shardroute/CUDAOverMPI.h"

#include "Backends/Mpi.h"

namespace shardroute::tool {
namespace {

const bool registered = registerBackend(
    {"cuda", true, [](const Launch &launch) { return launchUnderMpi(launch, makeCudaMpiWorld); }});

} // namespace
} // namespace shardroute::tool
