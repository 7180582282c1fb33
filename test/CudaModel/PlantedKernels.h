// Kernels that go wrong if they are used wrongly.
#pragma once

#include "shardroute/Runtime/Comm/PeerMemory.h"

#include <cuda_runtime_api.h>

namespace cudamodel {

/// `to[i] = from[i]` for each `i` below `count`.
cudaError_t copyWords(cudaStream_t stream, int count, int *to, const int *from);
/// Has the first thread of each of two blocks, or two threads of one, add to `*sum` with `+=`.
cudaError_t addWithoutAtomics(cudaStream_t stream, bool acrossBlocks, int *sum);
cudaError_t launchNoBlocks(cudaStream_t stream);

/// Reads or writes the first word after the header of mate 1's window.
void touchWindow(cudaStream_t stream, const shardroute::runtime::Mates &mates, bool writes);

/// A barrier of two mates whose epoch is an argument, and so is frozen in a graph.
void meetAtEpoch(cudaStream_t stream, const shardroute::runtime::Mates &mates, uint64_t epoch);

} // namespace cudamodel
