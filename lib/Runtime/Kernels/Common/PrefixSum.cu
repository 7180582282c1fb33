#include "Kernels/Common/PrefixSum.h"

#include <cub/device/device_scan.cuh>
#include <cub/version.cuh>

namespace shardroute::runtime::cuda {

cudaError_t prefixSum(cudaStream_t stream, int64_t count, int64_t *numbers, void *work,
                      size_t &workBytes) {
  // Older versions may take the count as an int.
  if (CUB_VERSION < 200800 && count > INT32_MAX)
    return cudaErrorInvalidValue;
  // The inclusive sum spills registers on sm_90.
  return cub::DeviceScan::ExclusiveSum(work, workBytes, numbers, numbers, count, stream);
}

} // namespace shardroute::runtime::cuda
