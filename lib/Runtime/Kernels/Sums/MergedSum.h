// A segmented sum over the sorted orders of several ranks, apart from where the sums go.
#pragma once

#include "Kernels/Sums/Merge.h"
#include "Kernels/Sums/SegmentedSum.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// The addends that have the least head come first, and among those, the ones of the lowest rank.
class Heap {
public:
  Heap(Addends *items, int64_t size) : items(items), size(size) {
    for (int64_t item = size / 2; item-- > 0;)
      sink(item);
  }

  Addends &top() const { return items[0]; }
  /// The least head of all others, or `limit` if that is less.
  uint64_t runnerUp(uint64_t limit) const {
    for (int64_t child = 1; child <= 2 && child < size; ++child)
      limit = std::min(limit, items[child].head);
    return limit;
  }

  void advanceTop(int64_t next, uint64_t head) {
    top().next = next;
    top().head = head;
    sink(0);
  }

private:
  bool precedes(int64_t a, int64_t b) const {
    return items[a].head != items[b].head ? items[a].head < items[b].head
                                          : items[a].rank < items[b].rank;
  }

  void sink(int64_t item) {
    for (int64_t child = 2 * item + 1; child < size; item = child, child = 2 * item + 1) {
      child += child + 1 < size && precedes(child + 1, child);
      if (!precedes(child, item))
        return;
      const Addends moved = items[item];
      items[item] = items[child];
      items[child] = moved;
    }
  }

  Addends *items;
  int64_t size;
};

/// With fewer entries than rows, a rank's turn is too short to be worth a step of the heap.
inline bool areSparseLists(const AccumulateParams &params, const Addends *all, int64_t count) {
  int64_t entries = 0;
  for (const Addends *of = all; of < all + count; ++of) {
    if (of->source || of->listRows || of->scales || of->rank != of - all)
      return false;
    entries += of->end - of->begin;
  }
  return count > 1 && count <= mostMergedOrders && entries <= params.rows / 2;
}

template <typename Math, typename Slot, int64_t Width, typename Sink>
void sumSparseLists(Tile<Width> tile, const Addends *all, int64_t count, int64_t firstRow,
                    Sink &sink) {
  using Stored = typename Math::Stored;
  const int64_t bytes = tile.columns() * sizeof(Stored);
  auto find = [&](const Addends &of, int64_t entry, uint64_t row) {
    const Stored *values =
        static_cast<const Stored *>(of.list) + tile.offsetIn(of.count) + entry * tile.width();
    prefetchRow(values, bytes);
    sink.prefetch(row);
    return values;
  };
  Sums<Math, Width> sums;
  bool isOpen = false;
  forEachMerged<Slot>(all, count, firstRow, prefetchDistance(bytes), find,
                      [&](uint64_t row, uint64_t next, const Stored *__restrict values) {
                        if (!isOpen && next != row)
                          return sink.addOnly(row, values);
                        if (!isOpen)
                          sink.start(row, sums);
                        for (int64_t c = 0; c < tile.columns(); ++c)
                          sums.values[c] = Math::add(sums.values[c], Math::widen(values[c]));
                        isOpen = next == row;
                        if (!isOpen)
                          sink.finish(row, sums);
                      });
}

/// Gives `sink` the sum of each row once, in the order of the rows.
template <typename Math, typename Slot, int64_t Width, typename Sink>
[[gnu::always_inline]] inline void
sumTile(const AccumulateParams &params, Tile<Width> tile, Addends *all, int64_t count,
        const ReceivedUnits *received, int64_t firstRow, Sink &sink) {
  auto segmentsOf = [&](const Addends &addends) {
    return Segments<Math, Slot, Width>(
        params, tile, addends, received ? received[addends.rank] : ReceivedUnits(), firstRow);
  };

  const auto rows = static_cast<uint64_t>(params.rows);
  if (!received && areSparseLists(params, all, count)) {
    sumSparseLists<Math, Slot>(tile, all, count, firstRow, sink);
    return sink.end(rows);
  }
  for (int64_t item = 0; item < count; ++item) {
    all[item].next = all[item].begin;
    all[item].head = segmentsOf(all[item]).head();
  }
  for (Heap heap(all, count); heap.top().head < rows;) {
    const uint64_t row = heap.top().head;
    if (const uint64_t limit = heap.runnerUp(rows); row < limit) {
      auto segments = segmentsOf(heap.top());
      segments.sumBelow(limit, sink);
      heap.advanceTop(segments.next(), segments.head());
      continue;
    }
    Sums<Math, Width> sums;
    sink.start(row, sums);
    while (heap.top().head == row) {
      auto segments = segmentsOf(heap.top());
      segments.addSegment(row, sink, sums);
      heap.advanceTop(segments.next(), segments.head());
    }
    sink.finish(row, sums);
  }
  sink.end(rows);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
