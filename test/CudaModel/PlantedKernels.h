// Kernels that go wrong if they are used wrongly.
#pragma once

#include <cuda_runtime_api.h>

namespace cudamodel {

/// `to[i] = from[i]` for each `i` below `count`.
cudaError_t copyWords(cudaStream_t stream, int count, int *to, const int *from);
/// Has the first thread of each of two blocks, or two threads of one, add to `*sum` with `+=`.
cudaError_t addWithoutAtomics(cudaStream_t stream, bool acrossBlocks, int *sum);
cudaError_t launchNoBlocks(cudaStream_t stream);

} // namespace cudamodel
