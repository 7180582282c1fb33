// The kernels that read only the index of some bags. Apart from `bagEntries`, their time follows
// the entries that bags cover, and not the size of the index.

#include "Kernels/Bags/BagWalk.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

using Bounds = BagsParams::Bounds;

BagFault findBadBound(const BagsParams &params, const void *bounds) {
  if (params.bounds == Bounds::Lengths)
    for (int64_t bag = 0; bag < params.count; ++bag)
      if (int64_t length = loadInteger(bounds, params.boundsBytes, bag);
          !isBelow(length, params.rowEntries + 1))
        return {true, FaultKind::Length, length, params.rowEntries};
  if (params.bounds == Bounds::Offsets) {
    for (int64_t i = 0, before = 0; i <= params.count; ++i) {
      const int64_t offset = loadInteger(bounds, params.boundsBytes, i);
      if (!isBelow(offset, params.entries + 1))
        return {true, FaultKind::Offset, offset, params.entries};
      if (offset < before)
        return {true, FaultKind::DecreasingOffset, offset, before};
      before = offset;
    }
  }
  return {};
}

/// The bounds are good.
template <typename Index>
BagFault findBadPosition(const BagsParams params, const Index *index, const void *bounds) {
  auto isBad = [&](int64_t entry) {
    const int64_t position = index[entry];
    return (!params.hasIgnore | (position != params.ignore)) &
           ((position < 0) | (position >= params.extent));
  };
  auto search = [&](BagWalk::Entries entries) -> BagFault {
    int64_t bad = 0;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry)
      bad |= isBad(entry);
    for (int64_t entry = entries.begin; bad; ++entry)
      if (isBad(entry))
        return {true, FaultKind::Position, index[entry], params.extent};
    return {};
  };
  if (params.bounds == Bounds::Rows)
    return search({0, params.entries});
  if (params.bounds == Bounds::Offsets)
    return search({loadInteger(bounds, params.boundsBytes, 0),
                   loadInteger(bounds, params.boundsBytes, params.count)});
  BagWalk walk(params, bounds);
  for (int64_t bag = 0; bag < params.count; ++bag)
    if (const BagFault fault = search(walk.next()); fault.found)
      return fault;
  return {};
}

template <typename Index, typename Position>
void listPositions(const BagsParams params, const Index *index, const void *bounds,
                   Position *positions, int64_t *counts) {
  if (params.entries > 0)
    std::memset(positions, 0xff, params.entries * sizeof(Position));
  BagWalk walk(params, bounds);
  for (int64_t bag = 0; bag < params.count; ++bag) {
    const BagWalk::Entries entries = walk.next();
    counts[bag] = countAsked(params, index, entries);
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t position = index[entry];
      const bool names = namesRow(params, position, 0, params.extent);
      positions[entry] = static_cast<Position>(names ? position : -1);
    }
  }
}

/// Lists the row, the bag and the factor of each entry that names one of the table's rows.
template <typename Math, typename Index, typename Slot>
int64_t listOwnEntries(const PoolParams params, BagInputs inputs, Slot *rows, Slot *bags,
                       typename Math::Wide *scales) {
  using Wide = typename Math::Wide;
  const auto *index = static_cast<const Index *>(inputs.index);
  const auto *weights = static_cast<const typename Math::Stored *>(inputs.weights);
  int64_t live = 0;
  BagWalk walk(params.bags, inputs.bounds);
  for (int64_t bag = 0; bag < params.bags.count; ++bag) {
    const BagWalk::Entries entries = walk.next();
    const int64_t first = live;
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const int64_t position = index[entry];
      rows[live] = static_cast<Slot>(static_cast<uint64_t>(position) - params.firstRow);
      bags[live] = static_cast<Slot>(bag);
      if (params.weighted)
        scales[live] = Math::widen(weights[entry]);
      live += namesRow(params.bags, position, params.firstRow, params.rows);
    }
    if (params.pooling == Pooling::Mean && live > first) {
      const Wide share = 1 / static_cast<Wide>(countAsked(params.bags, index, entries));
      for (int64_t i = first; i < live; ++i)
        scales[i] = share;
    }
  }
  return live;
}

} // namespace

BagFault findBagFault(const BagsParams &params, BagInputs inputs) {
  BagFault fault = findBadBound(params, inputs.bounds);
  if (!fault.found)
    withInteger(params.indexBytes, [&]<typename Index>(Index) {
      fault = findBadPosition(params, static_cast<const Index *>(inputs.index), inputs.bounds);
    });
  return fault;
}

void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                int64_t *counts) {
  withInteger(params.bags.indexBytes, [&]<typename Index>(Index) {
    withInteger(params.positionBytes, [&]<typename Position>(Position) {
      listPositions(params.bags, static_cast<const Index *>(inputs.index), inputs.bounds,
                    static_cast<Position *>(positions), counts);
    });
  });
}

int64_t listEntries(const PoolParams &params, BagInputs inputs, int64_t slotBytes, void *rows,
                    void *bags, void *scales) {
  int64_t live = 0;
  withFloat(params, [&]<typename Math>(Math) {
    withInteger(params.bags.indexBytes, [&]<typename Index>(Index) {
      withInteger(slotBytes, [&]<typename Slot>(Slot) {
        live = listOwnEntries<Math, Index>(params, inputs, static_cast<Slot *>(rows),
                                           static_cast<Slot *>(bags),
                                           static_cast<typename Math::Wide *>(scales));
      });
    });
  });
  return live;
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
