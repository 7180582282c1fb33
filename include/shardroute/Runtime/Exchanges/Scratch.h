// The scratch memory of the steps of a route, for so many requests or units going out and coming
// in.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

#include <algorithm>

namespace shardroute::runtime {

struct FetchScratch : PartOffsets {
  FetchScratch(const MergeParams &params, int64_t outgoing, int64_t incoming)
      : rowBytes(params.outer * params.rowBytes), served(add(incoming * rowBytes)),
        fetched(addLast(outgoing * rowBytes)) {}

  int64_t rowBytes, served, fetched;
};

/// `params.count` is the number of the rank's own addends.
struct PushScratch : PartOffsets {
  PushScratch(DLDeviceType device, AccumulateParams params, int64_t outgoing, int64_t incoming)
      : unitBytes(params.outer * params.width * byteWidth(params.type)),
        sent(add(outgoing * unitBytes)), received(add(incoming * unitBytes)) {
    params.count += incoming;
    sums = addLast(scratchBytes(device, params));
  }

  int64_t unitBytes, sent, received, sums;
};

/// For the sorts of an arrangement. Its requests are expanded in the same memory beforehand.
struct ArrangeScratch : PartOffsets {
  ArrangeScratch(DLDeviceType device, int64_t slotBytes, int64_t positions, int64_t requests,
                 int64_t incomingUnits)
      : remote(add(positions * slotBytes)),
        sort(addLast(scratchBytes(
            device, SortParams{.count = positions + incomingUnits, .slotBytes = slotBytes}))) {
    const int64_t expanding =
        scratchBytes(device, ExpandParams{slotBytes}, std::max(requests, incomingUnits));
    addLast(std::max<int64_t>(expanding - bytes(), 0));
  }

  int64_t remote, sort;
};

} // namespace shardroute::runtime
