/* Worlds of GPUs in MPI processes, for C. See `makeCudaMpiWorld`. */
#ifndef SHARDROUTE_C_CUDAOVERMPI_H
#define SHARDROUTE_C_CUDAOVERMPI_H

#include "shardroute/C/CUDA.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over `comm`. */
shardroute_error *shardroute_cuda_mpi_world_create(MPI_Comm comm,
                                                   const shardroute_world_options *options,
                                                   shardroute_world **world);

#ifdef __cplusplus
}
#endif

#endif
