#include "shardroute/C/CUDAOverMPI.h"
#include "shardroute/CUDAOverMPI.h"
#include "shardroute/Runtime/Plan/CApiSupport.h"

using namespace shardroute;

shardroute_error *shardroute_cuda_mpi_world_create(MPI_Comm comm,
                                                   const shardroute_world_options *options,
                                                   shardroute_world **world) {
  return capi::createWorlds(options, world,
                            [&](const WorldOptions &read) { return makeCudaMpiWorld(comm, read); });
}
