#include "shardroute/C/MPI.h"
#include "shardroute/MPI.h"
#include "shardroute/Runtime/CApiSupport.h"

using namespace shardroute;
using namespace shardroute::capi;

shardroute_error *shardroute_mpi_world_create(MPI_Comm comm,
                                              const shardroute_world_options *options,
                                              shardroute_world **world) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"world", world}}));
    SHARDROUTE_TRY_VALUE(read, readWorldOptions(options));
    SHARDROUTE_TRY_VALUE(made, makeMpiWorld(comm, read));
    *world = new shardroute_world{std::move(made)};
    return {};
  });
}
