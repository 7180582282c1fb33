// Finding the entries of each bag.
#pragma once

#include "Kernels/Common/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// Whether `value` lies in [0, limit).
inline bool isBelow(uint64_t value, uint64_t limit) { return value < limit; }

/// Whether the position names one of the `rows` from `first` on, found without a branch.
inline bool namesRow(const BagsParams &params, int64_t position, uint64_t first, uint64_t rows) {
  return (!params.hasIgnore | (position != params.ignore)) & (position - first < rows);
}

/// Gives the entries of one bag after another. No entry is in two, even if the offsets decrease.
class BagWalk {
public:
  struct Entries {
    int64_t begin, end;
  };

  BagWalk(const BagsParams &params, const void *bounds)
      : params(params), bounds(bounds),
        rowBags(params.count > 0 ? params.count / params.indexRows : 0) {}

  Entries next() {
    const int64_t bag = nextBag++;
    if (params.bounds == BagsParams::Bounds::Offsets) {
      if (bag == (row + 1) * rowBags) {
        ++row;
        reached = 0;
      }
      const int64_t first = row * params.rowEntries, begin = bound(bag + row),
                    end = bound(bag + row + 1);
      if (begin < reached || end < begin || end > params.rowEntries)
        return {first + reached, first + reached};
      reached = end;
      return {first + begin, first + end};
    }
    const int64_t begin = bag * params.rowEntries;
    const int64_t length =
        params.bounds == BagsParams::Bounds::Rows ? params.rowEntries : bound(bag);
    return {begin, begin + (isBelow(length, params.rowEntries + 1) ? length : 0)};
  }

private:
  int64_t bound(int64_t i) const { return loadInteger(bounds, params.boundsBytes, i); }

  BagsParams params;
  const void *bounds;
  int64_t rowBags, nextBag = 0, row = 0, reached = 0;
};

/// The entries that are not ignored.
template <typename Index>
int64_t countAsked(const BagsParams &params, const Index *index, BagWalk::Entries entries) {
  int64_t ignored = 0;
  for (int64_t entry = entries.begin; params.hasIgnore && entry < entries.end; ++entry)
    ignored += index[entry] == params.ignore;
  return entries.end - entries.begin - ignored;
}

/// Calls `body` with the arithmetic for the table's floats.
template <typename Body>
void withFloat(const PoolParams &params, Body body) {
  withNumber(params.type, params.widenF32, [&]<typename Math>(Math math) {
    if constexpr (std::is_floating_point_v<typename Math::Wide>)
      body(math);
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
