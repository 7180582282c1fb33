/* Worlds made of MPI processes, for C. See `makeMpiWorld`. */
#ifndef SHARDROUTE_C_MPI_H
#define SHARDROUTE_C_MPI_H

#include "shardroute/C/ShardRoute.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `comm`. */
shardroute_error *shardroute_mpi_world_create(MPI_Comm comm,
                                              const shardroute_world_options *options,
                                              shardroute_world **world);

#ifdef __cplusplus
}
#endif

#endif
