// How much room the buckets between ranks have, and how the buffers that hold them are laid out.
// The compiler plans memory with these, and the runtime finds its way around that memory.
#pragma once

#include "shardroute/Core/Buffers.h"
#include "shardroute/Core/Elements.h"

#include <span>

namespace shardroute::runtime {

/// What buckets are measured in. See `ExpandParams` for units.
enum class Measure : uint8_t { Requests, WidenedUnits };

constexpr Measure unitsMeasure(bool widens) {
  return widens ? Measure::WidenedUnits : Measure::Requests;
}

/// Whether sums of this type are kept in a wider one.
bool widens(ElementType type, bool widenF32);

/// The fewest rows that fill a multiple of 16 bytes. NCCL is slow on blocks that start elsewhere.
int64_t alignedRows(int64_t rowBytes);

/// The capacity that a factor gives the buckets of a rank that asks for `positions`.
int64_t capacityFor(double factor, int64_t positions, int64_t ranks);
/// The factor that gives this capacity, rounded up to thousandths.
double factorFor(int64_t capacity, int64_t positions, int64_t ranks);

/// The buckets of all ranks, as one rank sees them.
class BucketSizes {
public:
  /// `tables` are three lists of bounds, one after the other: of the rows that each rank owns, the
  /// positions that it asks for, and the capacity of its buckets. They must outlive this.
  BucketSizes(int64_t rank, int64_t ranks, const int64_t *tables)
      : rank_(rank), ranks_(ranks), tables_(tables) {}

  int64_t rank() const { return rank_; }
  int64_t ranks() const { return ranks_; }
  std::span<const int64_t> rowBounds() const { return {tables_, static_cast<size_t>(ranks_ + 1)}; }
  int64_t ownRows() const { return entry(0, rank_); }
  int64_t positions() const { return entry(1, rank_); }
  int64_t capacity() const { return entry(2, rank_); }

  /// The room in all of this rank's buckets, and in all that are meant for it.
  int64_t outgoing(Measure measure = Measure::Requests) const;
  int64_t incoming(Measure measure = Measure::Requests) const;
  /// What the outgoing buckets can span, which is less on a device that packs them.
  int64_t outgoingOn(DLDeviceType device, Measure measure = Measure::Requests) const;
  /// These fill `bounds`, which has one more entry than there are ranks, and return it.
  std::span<const int64_t> outgoingBounds(Measure measure, std::span<int64_t> bounds) const;
  std::span<const int64_t> incomingBounds(Measure measure, std::span<int64_t> bounds) const;

private:
  int64_t entry(int64_t table, int64_t rank) const {
    const int64_t *bounds = tables_ + table * (ranks_ + 1);
    return bounds[rank + 1] - bounds[rank];
  }
  int64_t room(Measure measure, int64_t asker, int64_t owner) const;

  int64_t rank_, ranks_;
  const int64_t *tables_;
};

/// The requests that a rank makes or gets: a word for `BucketOutputs::needed`, their packed bounds,
/// and their slots.
struct RequestsLayout : PartOffsets {
  RequestsLayout(int64_t ranks, int64_t room, int64_t slotBytes);

  int64_t needed, bounds, slots;
};

/// What an add derives from a route, which depends on no addend.
struct ArrangementLayout : PartOffsets {
  ArrangementLayout(int64_t ranks, int64_t positions, int64_t requests, int64_t incomingUnits,
                    int64_t slotBytes);
  ArrangementLayout(const BucketSizes &sizes, bool widens, int64_t slotBytes);

  /// The packed bounds of the units.
  int64_t outgoingBounds, incomingBounds;
  /// The entries sorted by request, and each request's units.
  int64_t askerOrder, units;
  /// The own entries' rows followed by the terms that arrive, and those sorted by row.
  int64_t terms, ownerOrder;
};

} // namespace shardroute::runtime
