// NCCL copies byte by byte from an address that is not a multiple of 16. So on a GPU, a planned
// route leaves gaps between its buckets, which never travel. All here is in host memory.
#pragma once

#include "shardroute/Core/Shape.h"

#include <cstddef>
#include <limits>

namespace shardroute::runtime {

/// Buckets of slots, which are either packed or spaced out.
class Spacing {
public:
  Spacing() = default;
  /// Each bucket starts at a multiple of `grain` items.
  Spacing(Shape counts, int64_t grain);

  const Shape &counts() const { return counts_; }
  const Shape &packed() const { return packed_; }
  const Shape &spaced() const { return spaced_; }

  /// Where the item at a packed place goes.
  int64_t spacedPlace(int64_t place) const;

  // Both work in place, in room for the spaced slots. Gaps get filler.
  void spread(std::byte *slots, int64_t slotBytes) const;
  void pack(std::byte *slots, int64_t slotBytes) const;

private:
  Shape counts_, packed_, spaced_;
};

/// Replaces each of `count` slots, but for filler, by what `change` makes of it.
template <typename Change>
void changeSlots(std::byte *slots, int64_t slotBytes, int64_t count, Change change) {
  auto changeAll = [&]<typename Slot>(Slot *typed) {
    for (Slot &slot : std::span(typed, count))
      if (slot != std::numeric_limits<Slot>::min())
        slot = static_cast<Slot>(change(slot));
  };
  slotBytes == 4 ? changeAll(reinterpret_cast<int32_t *>(slots))
                 : changeAll(reinterpret_cast<int64_t *>(slots));
}

} // namespace shardroute::runtime
