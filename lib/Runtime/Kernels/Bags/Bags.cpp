// The kernels that read only the index of some bags. Apart from `bagEntries`, their time follows
// the entries that bags cover, and not the size of the index.

#include "Kernels/Bags/BagWalk.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

using Bounds = BagsParams::Bounds;

struct BagFault {
  bool found;
  FaultKind kind;
  /// As in `Fault`.
  int64_t position, extent;
};

BagFault findBadBound(const BagsParams &params, const void *bounds) {
  if (params.bounds == Bounds::Lengths)
    for (int64_t bag = 0; bag < params.count; ++bag)
      if (int64_t length = loadInteger(bounds, params.boundsBytes, bag);
          !isBelow(length, params.rowEntries + 1))
        return {true, FaultKind::Length, length, params.rowEntries};
  for (int64_t row = 0; params.bounds == Bounds::Offsets && row < params.indexRows; ++row) {
    const int64_t count = params.count / params.indexRows + 1;
    for (int64_t i = 0, before = 0; i < count; ++i) {
      const int64_t offset = loadInteger(bounds, params.boundsBytes, row * count + i);
      if (!isBelow(offset, params.rowEntries + 1))
        return {true, FaultKind::Offset, offset, params.rowEntries};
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
  if (params.bounds == Bounds::Rows || params.entries == 0)
    return search({0, params.entries});
  if (params.bounds == Bounds::Offsets && params.indexRows == 1)
    return search({loadInteger(bounds, params.boundsBytes, 0),
                   loadInteger(bounds, params.boundsBytes, params.count)});
  BagWalk walk(params, bounds);
  for (int64_t bag = 0; bag < params.count; ++bag)
    if (const BagFault fault = search(walk.next()); fault.found)
      return fault;
  return {};
}

template <typename Index, typename Position>
void listPositions(const BagsParams params, bool givesBags, const Index *index, const void *bounds,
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
      positions[entry] = static_cast<Position>(!names ? -1 : givesBags ? bag : position);
    }
  }
}

} // namespace

void checkBags(const CheckBagsParams &params, BagInputs inputs, int64_t * /*scratch*/,
               Fault *status) {
  BagFault fault = findBadBound(params.bags, inputs.bounds);
  if (!fault.found)
    withInteger(params.bags.indexBytes, [&]<typename Index>(Index) {
      fault = findBadPosition(params.bags, static_cast<const Index *>(inputs.index), inputs.bounds);
    });
  recordCheck(params.site, fault.found,
              {.position = fault.position, .extent = fault.extent, .kind = fault.kind}, status);
}

void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                int64_t *counts) {
  withInteger(params.bags.indexBytes, [&]<typename Index>(Index) {
    withInteger(params.positionBytes, [&]<typename Position>(Position) {
      listPositions(params.bags, params.givesBags, static_cast<const Index *>(inputs.index),
                    inputs.bounds, static_cast<Position *>(positions), counts);
    });
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
