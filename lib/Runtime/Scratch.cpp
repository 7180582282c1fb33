#include "shardroute/Runtime/Device.h"

namespace shardroute::runtime {

int64_t scratchBytes(DLDeviceType /*device*/, const SortParams &params) {
  // A second copy of the order for a radix sort, or a counter for each row if that is less.
  return 2 * params.count * params.slotBytes;
}

int64_t scratchBytes(DLDeviceType /*device*/, const AccumulateParams & /*params*/) { return 0; }

} // namespace shardroute::runtime
