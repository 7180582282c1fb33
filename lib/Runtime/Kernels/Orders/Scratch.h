// The scratch memory of this family. The compiler plans with these layouts on machines that have no
// CUDA toolkit.
#pragma once

#include "Kernels/Sums/Scratch.h"

namespace shardroute::runtime::cpu {

struct KeyedPosition {
  uint64_t key;
  int64_t position;
};

/// Two copies of one line. Static, as Common/Cpu.h asks.
static constexpr int64_t argsortBytes(const ArgsortParams &params) {
  return 2 * params.extent * int64_t{sizeof(KeyedPosition)};
}

} // namespace shardroute::runtime::cpu

namespace shardroute::runtime::cuda {

/// A key and a number for each element, before and after a sort, and what CUB works in.
struct ArgsortScratch : PartOffsets {
  explicit ArgsortScratch(const ArgsortParams &params)
      : count(params.outer * params.extent * params.inner),
        keyBytes(params.elementBytes <= 4 && count <= INT32_MAX ? 4 : 8),
        workBytes(sortWorkBytes(count, keyBytes)), keys(add(count * keyBytes)),
        numbers(add(count * keyBytes)), sortedKeys(add(count * keyBytes)),
        sortedNumbers(add(count * keyBytes)), work(addLast(workBytes)) {}

  int64_t count, keyBytes, workBytes;
  int64_t keys, numbers, sortedKeys, sortedNumbers, work;
};

} // namespace shardroute::runtime::cuda
