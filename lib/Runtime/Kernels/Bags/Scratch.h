// How `unpool` stands on `sort` and `accumulate`, on any device.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

struct UnpoolScratch : PartOffsets {
  UnpoolScratch(DLDeviceType device, const UnpoolParams &params);

  SortParams sort;
  AccumulateParams sum;
  /// The first two have a slot for each entry: its row, and its bag.
  int64_t slots, bags, order, scales, work;
};

} // namespace shardroute::runtime
