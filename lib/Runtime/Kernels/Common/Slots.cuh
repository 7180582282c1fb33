// Reading and writing slots on a GPU.
#pragma once

#include "Device/CUDA/Launch.cuh"
#include "Kernels/Common/CudaKernels.h"

namespace shardroute::runtime::cuda {

// The width of slots and positions is the same for all threads, so a branch on it costs little and
// saves a copy of each kernel.

__device__ inline int64_t loadInteger(const void *array, int64_t bytes, int64_t i) {
  return bytes == 4 ? static_cast<const int32_t *>(array)[i]
                    : static_cast<const int64_t *>(array)[i];
}

__device__ inline void storeInteger(void *array, int64_t bytes, int64_t i, int64_t value) {
  if (bytes == 4)
    static_cast<int32_t *>(array)[i] = static_cast<int32_t>(value);
  else
    static_cast<int64_t *>(array)[i] = value;
}

__host__ __device__ inline int64_t fillerOf(int64_t slotBytes) {
  return slotBytes == 4 ? INT32_MIN : INT64_MIN;
}

/// The row that a slot names, or -1.
__device__ inline int64_t rowOfSlot(int64_t slot, int64_t rows, bool wrap) {
  int64_t row = wrap && slot < 0 ? slot + rows : slot;
  return row >= 0 && row < rows ? row : -1;
}

/// Rows in ascending order, and then -1 in the remaining places.
struct SortedRows {
  /// Also -1 past the end.
  __device__ int64_t at(int64_t place) const {
    return place < count ? loadInteger(array, bytes, place) : -1;
  }

  /// Whether this is the first place of a row.
  __device__ bool isHead(int64_t place) const {
    return at(place) >= 0 && (place == 0 || at(place - 1) != at(place));
  }

  /// The number of places with a row below `row`.
  __device__ int64_t find(int64_t row) const {
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
      const int64_t middle = low + (high - low) / 2, found = at(middle);
      if (found >= 0 && found < row)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  const void *array;
  int64_t bytes, count;
};

} // namespace shardroute::runtime::cuda
