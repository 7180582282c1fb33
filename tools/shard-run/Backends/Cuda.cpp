#include "shardroute/CUDA.h"

#include "Backends/Backend.h"

namespace shardroute::tool {
namespace {

int launch(const Launch &launch) {
  return launchOnThreads(launch, makeCudaThreadWorlds(launch.ranks, launch.options.world));
}

const bool registered = registerBackend({"cuda", false, launch});

} // namespace
} // namespace shardroute::tool
