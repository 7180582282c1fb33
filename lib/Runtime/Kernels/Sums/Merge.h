// Walks through a few sorted orders at once, whose rows alternate at random.
#pragma once

#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// Beyond so many orders, a heap finds the least head sooner.
inline constexpr int64_t mostMergedOrders = 8;

/// Calls `use(row, nextRow, found)` for the entries by row, then by order, then by place. `found`
/// is what `find(addends, entry, row)` has given some entries earlier, so that it can prefetch.
/// No branch depends on which order is next.
template <typename Slot, typename Find, typename Use>
[[gnu::always_inline]] inline void forEachMerged(const Addends *all, int64_t count,
                                                 int64_t firstRow, int64_t ahead, Find find,
                                                 Use use) {
  constexpr uint64_t none = ~uint64_t{0};
  constexpr int64_t ring = 64;
  // NOLINTBEGIN(modernize-avoid-c-arrays): see Common/Cpu.h.
  int64_t places[mostMergedOrders];
  uint64_t heads[mostMergedOrders], rows[ring];
  decltype(find(*all, 0, 0)) found[ring];
  // NOLINTEND(modernize-avoid-c-arrays)
  auto moveTo = [&](int64_t order, int64_t place) {
    places[order] = place;
    heads[order] = place < all[order].end
                       ? static_cast<const Slot *>(all[order].order)[place] - firstRow
                       : none;
  };
  int64_t total = 0;
  for (int64_t order = 0; order < count; ++order) {
    moveTo(order, all[order].begin);
    total += all[order].end - all[order].begin;
  }
  for (int64_t step = 0; step < total + ahead; ++step) {
    rows[step % ring] = none;
    if (step < total) {
      int64_t least = 0;
      uint64_t row = heads[0];
      for (int64_t order = 1; order < count; ++order) {
        least = SHARDROUTE_UNPREDICTABLE(heads[order] < row) ? order : least;
        row = std::min(row, heads[order]);
      }
      const Addends &of = all[least];
      rows[step % ring] = row;
      found[step % ring] =
          find(of, static_cast<const Slot *>(of.order)[of.count + places[least]], row);
      moveTo(least, places[least] + 1);
    }
    if (const int64_t used = step - ahead; used >= 0)
      use(rows[used % ring], rows[(used + 1) % ring], found[used % ring]);
  }
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
