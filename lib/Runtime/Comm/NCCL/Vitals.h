// What a rank's GPU and its host tell each other without any call to CUDA, which a capture would
// forbid, and which a replay would not make.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace shardroute::runtime::cuda {

/// The type of CUDA's loads and stores that bypass the GPU's caches.
using HostWord = unsigned long long;

/// Lies in pinned host memory.
struct Vitals {
  /// The address of the name of the exchange that the stream is in, or zero.
  HostWord exchange;
  /// Set by the GPU at each change of `exchange`, and cleared by the watchdog.
  HostWord hasMoved;
  /// One more than this rank once it has aborted, and zero before.
  HostWord ownAbort;
  /// The same for any rank that the GPU has heard of.
  HostWord knownAbort;

  // For barriers. A seat is stored as one more than it is.

  /// The mate that the stream waits for, one that has brought another signature, and one for which
  /// the kernel's own deadline has passed.
  HostWord awaitedSeat, strayedSeat, expiredSeat;
  /// Set once everyone on the host knows of this rank's abort, so that the stream may run on.
  HostWord isReleased;
};

/// A relay has a parent and two children.
inline constexpr int mostRelayNeighbours = 3;

/// Enqueues the note that the stream enters the exchange of this name, or with null, leaves it.
cudaError_t markExchange(cudaStream_t stream, Vitals *vitals, const char *name);

/// `aborts` is device memory: a word that goes to the neighbours, and one from each of them. This
/// puts any abort that is known into the first, and into `knownAbort`.
cudaError_t mergeAborts(cudaStream_t stream, Vitals *vitals, HostWord *aborts);

} // namespace shardroute::runtime::cuda
