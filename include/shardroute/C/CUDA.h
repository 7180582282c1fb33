/* Worlds of GPUs, for C. See shardroute/CUDA.h. */
#ifndef SHARDROUTE_C_CUDA_H
#define SHARDROUTE_C_CUDA_H

#include "shardroute/C/ShardRoute.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Writes one world for each of `ranks` threads to `worlds`. */
shardroute_error *shardroute_cuda_thread_worlds_create(int ranks,
                                                       const shardroute_world_options *options,
                                                       shardroute_world **worlds);
/* Collective over `comm`. */
shardroute_error *shardroute_cuda_world_create(ncclComm_t comm, cudaStream_t stream,
                                               const shardroute_world_options *options,
                                               shardroute_world **world);
shardroute_error *shardroute_cuda_stream(const shardroute_world *world, cudaStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
