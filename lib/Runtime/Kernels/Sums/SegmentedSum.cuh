// Sums over a sorted order, without atomics, apart from where the sums go.
//
// The thread at the head of a row's segment adds up that segment. So that a hot row does not keep
// one thread busy for long, earlier kernels sum every aligned run of 16, 256, 4096... entries that
// lies within one segment, all in parallel. The head then takes the longest run at each step, which
// makes at most 30 steps for each level. The order of additions follows from the slots alone.
#pragma once

#include "Kernels/Common/Arithmetic.cuh"
#include "Kernels/Sums/Scratch.h"

namespace shardroute::runtime::cuda {

/// Fills the tree of subtotals in `scratch`, for the arithmetic of that `alignment`.
cudaError_t sumRuns(cudaStream_t stream, const AccumulateParams &params, int64_t alignment,
                    const void *list, ReceivedUnits received, const void *order, void *scratch);

/// One level of the tree of subtotals. Level 0 is the entries themselves, and is not stored.
struct Level {
  /// A node covers 2^bits entries.
  int bits = 0;
  /// The nodes that are stored before this level's.
  int64_t firstNode = 0;

  __host__ __device__ int64_t span() const { return int64_t{1} << bits; }
  __host__ __device__ Level above(int64_t count) const {
    return {bits + subtotalFanInBits, bits == 0 ? 0 : firstNode + (count >> bits)};
  }
};

/// What one thread sees of the sum: one column of packets under one outer index. `Addends` gives
/// that column's packet of an entry.
template <typename Math, typename Addends>
class ColumnOf {
public:
  using Wide = typename Math::Wide;

  __device__ ColumnOf(const AccumulateParams &params, int64_t nodes, const Space::Point &at,
                      Addends addends, const void *order, Wide *subtotals)
      : rows{order, params.slotBytes, params.count}, how(selectionOf(params)), addends(addends),
        subtotals(subtotals), pitch(params.width / Math::lanes),
        inTree(at.outer * nodes * pitch + at.column) {}

  /// The row whose segment starts at `place`, or -1.
  __device__ int64_t rowHeadedBy(int64_t place) const {
    return rows.isHead(place) ? rows.at(place) : -1;
  }

  /// Adds the segment of `row`, which starts at `place`.
  __device__ Wide addSegment(Wide sum, int64_t place, int64_t row) const {
    do {
      Level level;
      while (isRun(level.above(rows.count), place, row))
        level = level.above(rows.count);
      sum = Math::combine(how, sum, term(level, place));
      place += level.span();
    } while (rows.at(place) == row);
    return sum;
  }

  /// Fills a node of the level above `below`, if it covers one row alone.
  __device__ void sumNode(Level below, int64_t node) const {
    const Level level = below.above(rows.count);
    const int64_t place = node * level.span(), row = rows.at(place);
    if (row < 0 || !isRun(level, place, row))
      return;
    Wide sum = term(below, place);
#pragma unroll 5
    for (int child = 1; child < subtotalFanIn; ++child)
      sum = Math::combine(how, sum, term(below, place + child * below.span()));
    subtotal(level, place) = sum;
  }

private:
  /// Whether a node of `level` starts at `place`, which has `row`, and covers that row alone.
  __device__ bool isRun(Level level, int64_t place, int64_t row) const {
    return (place & (level.span() - 1)) == 0 && rows.at(place + level.span() - 1) == row;
  }

  __device__ Wide &subtotal(Level level, int64_t place) const {
    return subtotals[inTree + (level.firstNode + (place >> level.bits)) * pitch];
  }

  /// The sum of the run that starts at `place`.
  __device__ Wide term(Level level, int64_t place) const {
    if (level.bits > 0)
      return subtotal(level, place);
    return addends.at(loadInteger(rows.array, rows.bytes, rows.count + place));
  }

  SortedRows rows;
  Selection how;
  Addends addends;
  Wide *subtotals;
  int64_t pitch, inTree;
};

/// The entries of a list, and then the units that were received.
template <typename Math>
class ListedAddends {
public:
  using Stored = typename Math::Stored;

  __device__ ListedAddends(const AccumulateParams &params, const Space::Point &at,
                           const Stored *list, const Stored *units, const void *terms)
      : slotBytes(params.slotBytes), listed(params.count - params.units),
        pitch(params.width / Math::lanes), unitPitch(params.outer * pitch), list(list),
        units(units), terms(terms), inList(at.outer * listed * pitch + at.column),
        inUnit(at.outer * pitch + at.column) {}

  __device__ typename Math::Wide at(int64_t entry) const {
    if (entry < listed)
      return Math::widen(list[inList + entry * pitch]);
    const Stored *unit = units + (entry - listed) * unitPitch;
    return loadInteger(terms, slotBytes, entry - listed) < 0 ? Math::loadWide(unit, inUnit)
                                                             : Math::widen(unit[inUnit]);
  }

private:
  int64_t slotBytes, listed, pitch, unitPitch;
  const Stored *list, *units;
  const void *terms;
  int64_t inList, inUnit;
};

template <typename Math>
struct Column : ColumnOf<Math, ListedAddends<Math>> {
  __device__ Column(const AccumulateParams &params, int64_t nodes, const Space::Point &at,
                    const typename Math::Stored *list, const typename Math::Stored *units,
                    const void *terms, const void *order, typename Math::Wide *subtotals)
      : ColumnOf<Math, ListedAddends<Math>>(params, nodes, at, {params, at, list, units, terms},
                                            order, subtotals) {}
};

} // namespace shardroute::runtime::cuda
