// Copies and fills. Each enqueues on `stream`, whose GPU must be current.
#pragma once

#include "shardroute/Runtime/Params.h"

#include <cuda_runtime_api.h>

namespace shardroute::runtime::cuda {

cudaError_t copy(cudaStream_t stream, const CopyParams &params, void *to, const void *from);
cudaError_t fill(cudaStream_t stream, const FillParams &params, void *to);

} // namespace shardroute::runtime::cuda
