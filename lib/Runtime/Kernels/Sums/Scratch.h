// The scratch memory of sorts and sums on a GPU. The compiler plans with these layouts on machines
// that have no CUDA toolkit.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Params.h"

namespace shardroute::runtime::cuda {

inline constexpr int64_t wordBytes = sizeof(int64_t);

/// CUB's radix sort wants a spare copy of both arrays, 1 KiB for each tile of at least 2,048 pairs,
/// and up to 16 KiB of histograms for every 2^28 pairs. This allows it twice the last two.
inline int64_t sortWorkBytes(int64_t count, int64_t keyBytes) {
  return 2 * alignBuffer(count * keyBytes) + count + (int64_t{64} << 10);
}

/// CUB's scan wants 16 bytes for each tile, and for 32 more. This allows it tiles of 256 numbers,
/// which is far below their size. CUB refuses to run on too little memory.
inline int64_t scanWorkBytes(int64_t count) { return count / 16 + 4096; }

/// The unsorted rows and entries, and what CUB works in.
struct SortScratch : PartOffsets {
  explicit SortScratch(const SortParams &params)
      : workBytes(sortWorkBytes(params.count, params.slotBytes)),
        rows(add(params.count * params.slotBytes)), entries(add(params.count * params.slotBytes)),
        work(addLast(workBytes)) {}

  int64_t workBytes, rows, entries, work;
};

/// `accumulate` and `subtotal` keep a tree of subtotals over the sorted entries. A node of level k
/// covers `subtotalFanIn`^k entries, and only whole nodes exist.
inline constexpr int subtotalFanInBits = 4;
inline constexpr int subtotalFanIn = 1 << subtotalFanInBits;

/// At least the number of nodes on all levels: count/16 + count/256 + ... < count/15.
inline int64_t subtotalNodes(int64_t count) { return count / (subtotalFanIn - 1); }

/// The subtotals are [outer, nodes, width] in the accumulator's type, which is at most twice as
/// wide as the elements.
inline int64_t subtotalBytes(const AccumulateParams &params) {
  return params.outer * subtotalNodes(params.count) * params.width * byteWidth(params.type) *
         (widens(params.type, params.widenF32) ? 2 : 1);
}

} // namespace shardroute::runtime::cuda
