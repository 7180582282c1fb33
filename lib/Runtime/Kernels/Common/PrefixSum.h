// CUB's scan, which the CUDA model replaces.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace shardroute::runtime::cuda {

/// Replaces each of `count` numbers by the sum of those before it. If `work` is null, only sets
/// `workBytes` to the memory that this needs there.
cudaError_t prefixSum(cudaStream_t stream, int64_t count, int64_t *numbers, void *work,
                      size_t &workBytes);

} // namespace shardroute::runtime::cuda
