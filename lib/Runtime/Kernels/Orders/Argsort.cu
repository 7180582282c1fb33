// All lines at once, by two stable sorts: by element, and then by line. That is as fast for one
// long line as for many short ones. Elements are numbered line by line.

#include "Kernels/Common/Comparison.h"
#include "Kernels/Common/Slots.cuh"
#include "Kernels/Common/StableSort.h"
#include "Kernels/Orders/Scratch.h"

namespace shardroute::runtime::cuda {
namespace {

template <typename Bits>
__global__ void keyByElement(ArgsortParams params, Space elements, int64_t bytes,
                             const Bits *__restrict__ input, void *__restrict__ keys,
                             void *__restrict__ numbers) {
  if (threadNumber() >= elements.size)
    return;
  const Space::Point at = elements.at(threadNumber());
  const int64_t number = (at.outer * params.inner + at.column) * params.extent + at.line;
  const uint64_t key = sortKey(input[threadNumber()], params.infinity, params.descending);
  storeInteger(keys, bytes, number, static_cast<int64_t>(key));
  storeInteger(numbers, bytes, number, number);
}

__global__ void keyByLine(int64_t count, Divisor byExtent, int64_t bytes,
                          const void *__restrict__ numbers, void *__restrict__ keys) {
  if (threadNumber() < count)
    storeInteger(keys, bytes, threadNumber(),
                 byExtent.divide(loadInteger(numbers, bytes, threadNumber())).quotient);
}

__global__ void keepPositions(ArgsortParams params, Space kept, int64_t bytes,
                              const void *__restrict__ numbers, int64_t *__restrict__ positions) {
  if (threadNumber() >= kept.size)
    return;
  const Space::Point at = kept.at(threadNumber());
  const int64_t first = (at.outer * params.inner + at.column) * params.extent;
  positions[threadNumber()] = loadInteger(numbers, bytes, first + at.line) - first;
}

} // namespace

cudaError_t argsort(cudaStream_t stream, const ArgsortParams &params, const void *input,
                    void *positions, void *scratch) {
  const ArgsortScratch layout(params);
  const Space kept(params.outer, params.kept, params.inner);
  if (kept.size == 0)
    return cudaSuccess;
  auto *memory = static_cast<std::byte *>(scratch);
  std::byte *keys = memory + layout.keys, *numbers = memory + layout.numbers,
            *spare = memory + layout.sortedNumbers;
  auto sortNumbers = [&](int keyBits) {
    auto workBytes = static_cast<size_t>(layout.workBytes);
    std::swap(numbers, spare);
    return stableSort(
        stream,
        {layout.count, layout.keyBytes, keyBits, keys, spare, memory + layout.sortedKeys, numbers},
        memory + layout.work, workBytes);
  };

  const Space elements(params.outer, params.extent, params.inner);
  SHARDROUTE_TRY_CUDA(withBits(params.elementBytes, [&](auto bits) {
    return launch(stream, elements.size, keyByElement<decltype(bits)>, params, elements,
                  layout.keyBytes, input, keys, numbers);
  }));
  SHARDROUTE_TRY_CUDA(sortNumbers(static_cast<int>(8 * params.elementBytes)));
  if (const int64_t lines = params.outer * params.inner; lines > 1) {
    SHARDROUTE_TRY_CUDA(launch(stream, layout.count, keyByLine, layout.count,
                               Divisor(params.extent), layout.keyBytes, numbers, keys));
    SHARDROUTE_TRY_CUDA(sortNumbers(keyBitsOf(lines)));
  }
  return launch(stream, kept.size, keepPositions, params, kept, layout.keyBytes, numbers,
                positions);
}

} // namespace shardroute::runtime::cuda
