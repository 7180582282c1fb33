// How full a plan's buckets have been.
#pragma once

#include "shardroute/Executable.h"
#include "shardroute/Runtime/Device/Device.h"

#include <vector>

namespace shardroute::runtime {

/// A gauge for each of the code's sites. Their readings stay on the device until they are asked
/// for.
class BucketGauges {
public:
  Status allocate(Device &device, size_t sites);

  /// Notes what the site's buckets hold, and gives its reading for `checkCapacity`.
  int64_t *peakFor(const CapacityParams &params, int ranks);
  /// While paused, readings go to a spare gauge.
  void setPaused(bool paused) { paused_ = paused; }
  /// Waits for the device.
  Result<BucketUse> fullest(Device &device) const;

private:
  struct Site {
    CapacityParams buckets;
    /// Those of its group.
    int ranks;
  };

  std::vector<Site> sites_;
  Buffer peaks_;
  bool paused_ = false;
};

} // namespace shardroute::runtime
