// CUB's sort, which the CUDA model replaces.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cstddef>
#include <cstdint>

namespace shardroute::runtime::cuda {

/// `count` keys and as many values, all unsigned integers of `bytes` bytes, 4 or 8.
struct PairsToSort {
  int64_t count;
  int64_t bytes;
  /// Only this many low bits of a key are compared.
  int keyBits;
  const void *keys, *values;
  void *sortedKeys, *sortedValues;
};

/// Enough bits for the number of rows itself, so that the key -1, which is all ones, sorts last.
inline int keyBitsOf(int64_t rows) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(rows) | 1));
}

/// If `work` is null, only sets `workBytes` to the memory that the sort needs there.
cudaError_t stableSort(cudaStream_t stream, const PairsToSort &pairs, void *work,
                       size_t &workBytes);

} // namespace shardroute::runtime::cuda
