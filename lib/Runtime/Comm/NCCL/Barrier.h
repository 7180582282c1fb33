// The kernel in which the GPUs of a node wait for each other.
#pragma once

#include "Comm/NCCL/Vitals.h"
#include "shardroute/Runtime/Comm/PeerMemory.h"

namespace shardroute::runtime::cuda {

/// The watchdog ends a wait through `vitals`, which may be null. The kernel's own deadline is for
/// when that cannot. No argument changes between calls, so a graph may replay it.
cudaError_t barrier(cudaStream_t stream, const Mates &mates, const Rendezvous &rendezvous,
                    Vitals *vitals, int64_t deadlineNanoseconds);

} // namespace shardroute::runtime::cuda
