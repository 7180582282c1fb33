#include "shardroute/Core/BucketSizes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

} // namespace

bool widens(ElementType type, bool widenF32) {
  return type == ElementType::F16 || type == ElementType::BF16 ||
         (type == ElementType::F32 && widenF32);
}

int64_t alignedRows(int64_t rowBytes) { return 16 / std::gcd(rowBytes, int64_t{16}); }

int64_t capacityFor(double factor, int64_t positions, int64_t ranks) {
  // 1.1 * 10 is a little above 11 in binary.
  constexpr double roundingSlack = 1 - 1e-14;
  const double share = factor / static_cast<double>(ranks);
  if (share >= 1)
    return positions;
  return static_cast<int64_t>(std::ceil(share * static_cast<double>(positions) * roundingSlack));
}

double factorFor(int64_t capacity, int64_t positions, int64_t ranks) {
  const __int128_t thousandths = (__int128_t{1000} * capacity * ranks + positions - 1) / positions;
  return static_cast<double>(thousandths) / 1000;
}

int64_t BucketSizes::room(Measure measure, int64_t asker, int64_t owner) const {
  const int64_t requests = asker == owner ? 0 : std::min(entry(2, asker), entry(0, owner));
  return measure == Measure::Requests ? requests : std::min(2 * requests, entry(1, asker));
}

int64_t BucketSizes::outgoing(Measure measure) const {
  int64_t sum = 0;
  for (int64_t peer = 0; peer < ranks_; ++peer)
    sum += room(measure, rank_, peer);
  return sum;
}

int64_t BucketSizes::incoming(Measure measure) const {
  int64_t sum = 0;
  for (int64_t peer = 0; peer < ranks_; ++peer)
    sum += room(measure, peer, rank_);
  return sum;
}

int64_t BucketSizes::outgoingOn(DLDeviceType device, Measure measure) const {
  return isHostReadable(device) ? std::min(outgoing(measure), positions()) : outgoing(measure);
}

std::span<const int64_t> BucketSizes::outgoingBounds(Measure measure,
                                                     std::span<int64_t> bounds) const {
  bounds[0] = 0;
  for (int64_t peer = 0; peer < ranks_; ++peer)
    bounds[peer + 1] = bounds[peer] + room(measure, rank_, peer);
  return bounds;
}

std::span<const int64_t> BucketSizes::incomingBounds(Measure measure,
                                                     std::span<int64_t> bounds) const {
  bounds[0] = 0;
  for (int64_t peer = 0; peer < ranks_; ++peer)
    bounds[peer + 1] = bounds[peer] + room(measure, peer, rank_);
  return bounds;
}

RequestsLayout::RequestsLayout(int64_t ranks, int64_t room, int64_t slotBytes)
    : needed(add((ranks + 2) * wordBytes)), bounds(needed + wordBytes),
      slots(add(room * slotBytes)) {}

ArrangementLayout::ArrangementLayout(int64_t ranks, int64_t positions, int64_t requests,
                                     int64_t incomingUnits, int64_t slotBytes)
    : outgoingBounds(add((ranks + 1) * wordBytes)), incomingBounds(add((ranks + 1) * wordBytes)),
      askerOrder(add(2 * positions * slotBytes)), units(add(requests * slotBytes)),
      terms(add((positions + incomingUnits) * slotBytes)),
      ownerOrder(add(2 * (positions + incomingUnits) * slotBytes)) {}

ArrangementLayout::ArrangementLayout(const BucketSizes &sizes, bool widens, int64_t slotBytes)
    : ArrangementLayout(sizes.ranks(), sizes.positions(), sizes.outgoing(),
                        sizes.incoming(unitsMeasure(widens)), slotBytes) {}

} // namespace shardroute::runtime
