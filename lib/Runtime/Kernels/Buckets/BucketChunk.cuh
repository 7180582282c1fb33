// How the host's bounds of buckets reach a kernel.
#pragma once

#include "Kernels/Common/Slots.cuh"

#include <algorithm>

namespace shardroute::runtime::cuda {

/// Some buckets, as a kernel parameter: it needs no device memory, and a graph keeps its own copy.
/// Bucket `first + i` takes what lies in [bounds[i], bounds[i + 1]) to [room[i], room[i + 1]).
struct BucketChunk {
  static constexpr int capacity = 128;

  /// The i whose bounds hold `value`, which must lie within the chunk's.
  __device__ int find(int64_t value) const {
    int i = 0;
    for (int left = count; left > 1; left -= left / 2)
      i += bounds[i + left / 2] <= value ? left / 2 : 0;
    return i;
  }

  int32_t first, count;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): std::array is host code.
  int64_t bounds[capacity + 1], room[capacity + 1];
};

template <typename Body>
cudaError_t forEachChunk(std::span<const int64_t> bounds, std::span<const int64_t> roomBounds,
                         Body body) {
  const auto total = static_cast<int32_t>(bounds.size()) - 1;
  for (BucketChunk chunk{}; chunk.first < total; chunk.first += chunk.count) {
    chunk.count = std::min(BucketChunk::capacity, total - chunk.first);
    std::copy_n(bounds.begin() + chunk.first, chunk.count + 1, chunk.bounds);
    std::copy_n(roomBounds.begin() + chunk.first, chunk.count + 1, chunk.room);
    SHARDROUTE_TRY_CUDA(body(chunk));
  }
  return cudaSuccess;
}

} // namespace shardroute::runtime::cuda
