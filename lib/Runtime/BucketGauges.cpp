#include "BucketGauges.h"

#include "shardroute/Runtime/BucketSizes.h"
#include "shardroute/Runtime/Errors.h"

namespace shardroute::runtime {

Status BucketGauges::allocate(Device &device, size_t sites) {
  sites_.resize(sites);
  const int64_t gauges = std::ssize(sites_) + 1;
  SHARDROUTE_TRY_VALUE(peaks, device.allocate(gauges * int64_t{sizeof(int64_t)}));
  peaks_ = std::move(peaks);
  device.fill({gauges, sizeof(int64_t), 0}, peaks_.get());
  return {};
}

int64_t *BucketGauges::peakFor(const CapacityParams &params) {
  sites_[params.site] = params;
  return reinterpret_cast<int64_t *>(peaks_.get()) + (paused_ ? std::ssize(sites_) : params.site);
}

Result<BucketUse> BucketGauges::fullest(Device &device, int ranks) const {
  std::vector<int64_t> peaks(sites_.size());
  SHARDROUTE_TRY(
      device.download(peaks.data(), peaks_.get(), std::ssize(peaks) * int64_t{sizeof(int64_t)}));
  BucketUse use;
  for (size_t site = 0; site < peaks.size(); ++site) {
    if (sites_[site].positions == 0)
      continue;
    const double factor = factorFor(peaks[site], sites_[site].positions, ranks);
    if (factor >= use.factor)
      use = {peaks[site], sites_[site].capacity, factor};
  }
  return use;
}

} // namespace shardroute::runtime
