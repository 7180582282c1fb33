#include "shardroute/Runtime/Device/Device.h"

#include "Kernels/Bags/Scratch.h"
#include "Kernels/Buckets/Scratch.h"
#include "Kernels/Sums/Scratch.h"

namespace shardroute::runtime {

int64_t scratchBytes(DLDeviceType device, const SortParams &params) {
  if (device == kDLCUDA)
    return params.count == 0 ? 0 : cuda::SortScratch(params).bytes();
  // A second copy of the order for a radix sort, or a counter for each row if that is less.
  return 2 * params.count * params.slotBytes;
}

int64_t scratchBytes(DLDeviceType device, const AccumulateParams &params) {
  return device == kDLCUDA ? cuda::subtotalBytes(params) : 0;
}

int64_t scratchBytes(DLDeviceType device, const BucketParams &params) {
  return device == kDLCUDA ? cuda::bucketBytes(params) : cpu::bucketScratch(params).bytes;
}

int64_t scratchBytes(DLDeviceType device, const JaggedParams &params) {
  return device == kDLCUDA ? cuda::JaggedScratch(params).bytes() : 0;
}
int64_t scratchBytes(DLDeviceType device, const UnpoolParams &params) {
  return UnpoolLayout(device, params).bytes();
}

int64_t scratchBytes(DLDeviceType device, const ExpandParams &params, int64_t requests) {
  return device == kDLCUDA ? cuda::expandBytes(params, requests) : 0;
}

} // namespace shardroute::runtime
