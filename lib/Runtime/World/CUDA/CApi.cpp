#include "shardroute/C/CUDA.h"
#include "shardroute/CUDA.h"
#include "shardroute/Runtime/Plan/CApiSupport.h"

using namespace shardroute;
using namespace shardroute::capi;

shardroute_error *shardroute_cuda_thread_worlds_create(int ranks,
                                                       const shardroute_world_options *options,
                                                       shardroute_world **worlds) {
  return createWorlds(options, worlds,
                      [&](const WorldOptions &read) { return makeCudaThreadWorlds(ranks, read); });
}

shardroute_error *shardroute_cuda_world_create(ncclComm_t comm, cudaStream_t stream,
                                               const shardroute_world_options *options,
                                               shardroute_world **world) {
  return createWorlds(options, world,
                      [&](const WorldOptions &read) { return makeCudaWorld(comm, stream, read); });
}

shardroute_error *shardroute_cuda_stream(const shardroute_world *world, cudaStream_t *stream) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"world", world}, {"stream", stream}}));
    SHARDROUTE_TRY_VALUE(found, cudaStreamOf(world->world));
    *stream = found;
    return {};
  });
}
