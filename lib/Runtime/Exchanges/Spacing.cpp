#include "Exchanges/Spacing.h"

#include "shardroute/Runtime/Params.h"

#include <cstring>

namespace shardroute::runtime {

Spacing::Spacing(Shape counts, int64_t grain)
    : counts_(std::move(counts)), packed_(boundsOf(counts_)), spaced_{0} {
  for (int64_t count : counts_)
    spaced_.push_back(spaced_.back() + roundUp(count, grain));
}

int64_t Spacing::spacedPlace(int64_t place) const {
  const auto bucket = std::ranges::upper_bound(packed_, place) - packed_.begin() - 1;
  return place - packed_[bucket] + spaced_[bucket];
}

void Spacing::spread(std::byte *slots, int64_t slotBytes) const {
  constexpr int32_t narrowFiller = INT32_MIN;
  constexpr int64_t wideFiller = INT64_MIN;
  const void *filler = slotBytes == 4 ? static_cast<const void *>(&narrowFiller) : &wideFiller;
  for (size_t bucket = counts_.size(); bucket-- > 0;) {
    std::memmove(slots + spaced_[bucket] * slotBytes, slots + packed_[bucket] * slotBytes,
                 counts_[bucket] * slotBytes);
    for (int64_t gap = spaced_[bucket] + counts_[bucket]; gap < spaced_[bucket + 1]; ++gap)
      std::memcpy(slots + gap * slotBytes, filler, slotBytes);
  }
}

void Spacing::pack(std::byte *slots, int64_t slotBytes) const {
  for (size_t bucket = 0; bucket < counts_.size(); ++bucket)
    std::memmove(slots + packed_[bucket] * slotBytes, slots + spaced_[bucket] * slotBytes,
                 counts_[bucket] * slotBytes);
}

} // namespace shardroute::runtime
