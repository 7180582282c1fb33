#include "Kernels/Bags/Scratch.h"
#include "Kernels/Buckets/Scratch.h"
#include "Kernels/Jagged/Scratch.h"
#include "Kernels/Orders/Scratch.h"
#include "Kernels/Scans/Scratch.h"

#include <bit>

namespace shardroute::runtime {

LongBagsScratch::LongBagsScratch(const PoolParams &params) {
  constexpr int64_t longestForOneThread = 1024;
  const BagsParams &bags = params.bags;
  const int64_t longest = bags.rowEntries;
  chunkEntries = longest > longestForOneThread
                     ? int64_t{1} << (std::bit_width(static_cast<uint64_t>(longest)) / 2)
                     : 0;
  chunks = chunkEntries ? bags.entries / chunkEntries : 0;
  rows = add(chunks * params.width * int64_t{sizeof(double)});
  counts = addLast(chunks * int64_t{sizeof(int64_t)});
}

int64_t scratchBytes(DLDeviceType device, const PoolParams &params) {
  return device == kDLCUDA ? LongBagsScratch(params).bytes() : 0;
}

UnpoolScratch::UnpoolScratch(DLDeviceType device, const UnpoolParams &params) {
  const PoolParams &pool = params.pool;
  const int64_t entries = pool.bags.entries;
  const int64_t slotBytes = std::max({pool.rows, entries, pool.bags.count}) <= INT32_MAX ? 4 : 8;
  sort = {entries, pool.rows, slotBytes};
  sum = {1,         pool.rows,     entries,      pool.width,      slotBytes,
         pool.type, pool.widenF32, params.fresh, params.freshBits};
  // A GPU keeps each bag's count, and the CPU each entry's factor.
  const bool isMean = pool.pooling == Pooling::Mean;
  const int64_t factors =
      device == kDLCUDA ? isMean * pool.bags.count : (isMean || pool.weighted) * entries;
  slots = add(entries * slotBytes);
  bags = add(entries * slotBytes);
  order = add(2 * entries * slotBytes);
  scales = add(factors * int64_t{sizeof(double)});
  work = add(std::max(scratchBytes(device, sort), scratchBytes(device, sum)));
}

int64_t scratchBytes(DLDeviceType device, const SortParams &params) {
  if (device == kDLCUDA)
    return params.count == 0 ? 0 : cuda::SortScratch(params).bytes();
  // A second copy of the order for a radix sort, or a counter for each row if that is less.
  return 2 * params.count * params.slotBytes;
}

int64_t scratchBytes(DLDeviceType device, const AccumulateParams &params) {
  return device == kDLCUDA ? cuda::subtotalBytes(params) : 0;
}

int64_t scratchBytes(DLDeviceType device, const ArgsortParams &params) {
  return device == kDLCUDA ? cuda::ArgsortScratch(params).bytes() : cpu::argsortBytes(params);
}

int64_t scratchBytes(DLDeviceType device, const CumsumParams &params) {
  return device == kDLCUDA ? cuda::CumsumScratch(params.outer * params.inner, params.extent).bytes
                           : 0;
}

int64_t scratchBytes(DLDeviceType device, const BucketParams &params) {
  if (device == kDLCUDA)
    return params.route.count == 0 ? 0 : cuda::BucketScratch(params).bytes();
  return cpu::bucketScratch(params).bytes;
}

int64_t scratchBytes(DLDeviceType device, const JaggedParams &params) {
  return device == kDLCUDA ? cuda::JaggedScratch(params).bytes() : 0;
}
int64_t scratchBytes(DLDeviceType device, const UnpoolParams &params) {
  return UnpoolScratch(device, params).bytes();
}

int64_t scratchBytes(DLDeviceType device, const ExpandParams & /*params*/, int64_t requests) {
  return device == kDLCUDA && requests > 0 ? cuda::ExpandScratch(requests).bytes() : 0;
}

} // namespace shardroute::runtime
