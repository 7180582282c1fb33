#include "Kernels/Common/StableSort.h"

#include <cub/device/device_radix_sort.cuh>

namespace shardroute::runtime::cuda {

cudaError_t stableSort(cudaStream_t stream, const PairsToSort &pairs, void *work,
                       size_t &workBytes) {
  // The values number the pairs, so their type holds the count too.
  auto sortAs = [&](auto count) {
    using Word = decltype(count);
    return cub::DeviceRadixSort::SortPairs(
        work, workBytes, static_cast<const Word *>(pairs.keys),
        static_cast<Word *>(pairs.sortedKeys), static_cast<const Word *>(pairs.values),
        static_cast<Word *>(pairs.sortedValues), count, 0, pairs.keyBits, stream);
  };
  return pairs.bytes == 4 ? sortAs(static_cast<uint32_t>(pairs.count))
                          : sortAs(static_cast<uint64_t>(pairs.count));
}

} // namespace shardroute::runtime::cuda
