// How `unpool` stands on `sort` and `accumulate`, on any device.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Device/Device.h"

#include <algorithm>

namespace shardroute::runtime {

/// The parts of the scratch memory. The first two have a slot for each entry: its row, and its bag.
struct UnpoolLayout : PartOffsets {
  UnpoolLayout(DLDeviceType device, const UnpoolParams &params)
      : sort(sortOf(params.pool)), sum{1,
                                       sort.rows,
                                       sort.count,
                                       params.pool.width,
                                       sort.slotBytes,
                                       params.pool.type,
                                       params.pool.widenF32,
                                       params.fresh,
                                       params.freshBits},
        slots(add(sort.count * sort.slotBytes)), bags(add(sort.count * sort.slotBytes)),
        order(add(2 * sort.count * sort.slotBytes)),
        scales(add(scaleCount(device, params.pool) * int64_t{sizeof(double)})),
        work(add(std::max(scratchBytes(device, sort), scratchBytes(device, sum)))) {}

  SortParams sort;
  AccumulateParams sum;
  int64_t slots, bags, order, scales, work;

private:
  static SortParams sortOf(const PoolParams &pool) {
    const int64_t most = std::max({pool.rows, pool.bags.entries, pool.bags.count});
    return {pool.bags.entries, pool.rows, most <= INT32_MAX ? 4 : 8, 0};
  }

  /// A GPU keeps each bag's count, and the CPU each entry's factor.
  static int64_t scaleCount(DLDeviceType device, const PoolParams &pool) {
    const bool isMean = pool.pooling == Pooling::Mean;
    if (device == kDLCUDA)
      return isMean ? pool.bags.count : 0;
    return isMean || pool.weighted ? pool.bags.entries : 0;
  }
};

} // namespace shardroute::runtime
