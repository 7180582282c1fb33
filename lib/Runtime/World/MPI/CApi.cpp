#include "shardroute/C/MPI.h"
#include "shardroute/MPI.h"
#include "shardroute/Runtime/Plan/CApiSupport.h"

using namespace shardroute;
using namespace shardroute::capi;

shardroute_error *shardroute_mpi_world_create(MPI_Comm comm,
                                              const shardroute_world_options *options,
                                              shardroute_world **world) {
  return createWorlds(options, world,
                      [&](const WorldOptions &read) { return makeMpiWorld(comm, read); });
}
