// The scratch memory of this family.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

/// For each chunk, a row in the accumulator's type and the number of its entries that are not
/// ignored.
struct LongBagsScratch : PartOffsets {
  explicit LongBagsScratch(const PoolParams &params);

  /// Near the square root of the longest bag, or zero if a thread can take any bag alone.
  int64_t chunkEntries, chunks, rows, counts;
};

/// How `unpool` stands on `sort` and `accumulate`, on any device.
struct UnpoolScratch : PartOffsets {
  UnpoolScratch(DLDeviceType device, const UnpoolParams &params);

  SortParams sort;
  AccumulateParams sum;
  /// The first two have a slot for each entry: its row, and its bag.
  int64_t slots, bags, order, scales, work;
};

} // namespace shardroute::runtime
