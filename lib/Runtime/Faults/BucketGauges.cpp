#include "Faults/BucketGauges.h"

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime {

Status BucketGauges::allocate(Device &device, size_t sites) {
  sites_.resize(sites);
  const int64_t gauges = std::ssize(sites_) + 1;
  SHARDROUTE_TRY_VALUE(peaks, device.allocate(gauges * int64_t{sizeof(int64_t)}));
  peaks_ = std::move(peaks);
  device.fill({gauges, sizeof(int64_t), 0}, peaks_.get());
  return {};
}

int64_t *BucketGauges::peakFor(const CapacityParams &params, int ranks) {
  sites_[params.site] = {params, ranks};
  return reinterpret_cast<int64_t *>(peaks_.get()) + (paused_ ? std::ssize(sites_) : params.site);
}

Result<BucketUse> BucketGauges::fullest(Device &device) const {
  std::vector<int64_t> peaks(sites_.size());
  SHARDROUTE_TRY(
      device.download(peaks.data(), peaks_.get(), std::ssize(peaks) * int64_t{sizeof(int64_t)}));
  BucketUse use;
  for (size_t site = 0; site < peaks.size(); ++site) {
    const auto &[buckets, ranks] = sites_[site];
    if (buckets.positions == 0)
      continue;
    const double factor = factorFor(peaks[site], buckets.positions, ranks);
    if (factor >= use.factor)
      use = {peaks[site], buckets.capacity, factor};
  }
  return use;
}

} // namespace shardroute::runtime
