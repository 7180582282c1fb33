// Scatter-add as a segmented sum over one sorted order, or over a merge of several.

#include "Kernels/Rows/RowCopy.h"
#include "Kernels/Sums/Merge.h"
#include "Kernels/Sums/SegmentedSum.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Takes sums in the order of their rows. A fresh table is written from front to back, once.
template <typename Math, int64_t Width>
class TableSink {
public:
  using Stored = typename Math::Stored;
  /// Holds a row of a fresh table's initial value, and one on its way to that table.
  struct Buffers {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): see Common/Cpu.h.
    alignas(cacheLineBytes) Stored blank[Tile<Width>::capacity], staged[Tile<Width>::capacity];
  };

  TableSink(const AccumulateParams &params, Tile<Width> tile, void *whole, Buffers &buffers)
      : tile(tile), table(static_cast<Stored *>(whole) + tile.offsetIn(params.rows)),
        buffers(buffers), fresh(params.fresh),
        streams(Width == 0 && fresh &&
                StreamedRow::suits(whole, params.width * sizeof(Stored),
                                   params.outer * params.rows * params.width * sizeof(Stored))),
        clears(!streams && params.freshBits == 0 && tile.columns() == tile.width()) {
    for (int64_t c = 0; fresh && c < tile.columns(); ++c)
      std::memcpy(&buffers.blank[c], &params.freshBits, sizeof(Stored));
  }

  void prefetch(uint64_t row) const {
    if (!fresh)
      prefetchRow(rowAt(row), tile.columns() * sizeof(Stored));
  }

  [[gnu::always_inline]] void addOnly(uint64_t row, const Stored *__restrict values) {
    const Stored *before = open(row);
    Stored *after = streams ? buffers.staged : rowAt(row);
    // The two are the same row or do not overlap.
#pragma clang loop vectorize(assume_safety)
    for (int64_t c = 0; c < tile.columns(); ++c)
      after[c] = Math::narrow(Math::add(Math::widen(before[c]), Math::widen(values[c])));
    close(row);
  }

  [[gnu::always_inline]] void start(uint64_t row, Sums<Math, Width> &sums) {
    const Stored *before = open(row);
    for (int64_t c = 0; c < tile.columns(); ++c)
      sums.values[c] = Math::widen(before[c]);
  }

  [[gnu::always_inline]] void finish(uint64_t row, const Sums<Math, Width> &sums) {
    Stored *after = isStreaming() ? buffers.staged : rowAt(row);
    for (int64_t c = 0; c < tile.columns(); ++c)
      after[c] = Math::narrow(sums.values[c]);
    close(row);
  }

  void end(uint64_t rows) {
    open(rows);
    if (streams)
      StreamedRow::finish();
  }

private:
  bool isStreaming() const { return Width == 0 && streams; }
  Stored *rowAt(uint64_t row) const { return table + row * tile.width(); }

  /// Writes the untouched rows before `row`, and returns what it holds so far.
  [[gnu::always_inline]] const Stored *open(uint64_t row) {
    if (!fresh)
      return rowAt(row);
    if (written < row && clears)
      std::memset(rowAt(written), 0, (row - written) * tile.width() * sizeof(Stored));
    else
      for (uint64_t blank = written; blank < row; ++blank)
        write(blank, buffers.blank);
    written = row + 1;
    return buffers.blank;
  }

  void close(uint64_t row) {
    if (isStreaming())
      write(row, buffers.staged);
  }

  void write(uint64_t row, const Stored *values) {
    const int64_t bytes = tile.columns() * sizeof(Stored);
    if (isStreaming())
      StreamedRow::copy(reinterpret_cast<std::byte *>(rowAt(row)),
                        reinterpret_cast<const std::byte *>(values), bytes);
    else
      std::memcpy(rowAt(row), values, bytes);
  }

  Tile<Width> tile;
  Stored *table;
  Buffers &buffers;
  bool fresh, streams, clears;
  uint64_t written = 0;
};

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
bool areSparseLists(const AccumulateParams &params, const Addends *all, int64_t count) {
  int64_t entries = 0;
  for (const Addends *of = all; of < all + count; ++of) {
    if (of->source || of->listRows || of->scales || of->rank != of - all)
      return false;
    entries += of->end - of->begin;
  }
  return count > 1 && count <= mostMergedOrders && entries <= params.rows / 2;
}

template <typename Math, typename Slot, int64_t Width>
void sumSparseLists(Tile<Width> tile, const Addends *all, int64_t count, int64_t firstRow,
                    TableSink<Math, Width> &sink) {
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

template <typename Math, typename Slot, int64_t Width>
void sumTile(const AccumulateParams &params, Tile<Width> tile, Addends *all, int64_t count,
             const ReceivedUnits *received, int64_t firstRow, void *table) {
  auto segmentsOf = [&](const Addends &addends) {
    return Segments<Math, Slot, Width>(
        params, tile, addends, received ? received[addends.rank] : ReceivedUnits(), firstRow);
  };

  typename TableSink<Math, Width>::Buffers buffers;
  TableSink<Math, Width> sink(params, tile, table, buffers);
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

} // namespace

void accumulateParts(const AccumulateParams &params, Addends *all, const ReceivedUnits *received,
                     int64_t count, int64_t firstRow, void *table) {
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    for (Addends *addends = all; addends < all + count; ++addends) {
      addends->begin = findRow<Slot>(addends->order, addends->count, firstRow);
      addends->end = findRow<Slot>(addends->order, addends->count, firstRow + params.rows);
    }
  });
  if (params.combiner != Combiner::Sum)
    return selectIntoRows(params, all, received, count, firstRow, table);
  forEachTypedTile(params, [&]<typename Math, typename Slot>(Math, Slot, auto tile) {
    sumTile<Math, Slot>(params, tile, all, count, received, firstRow, table);
  });
}

void accumulate(const AccumulateParams &params, const void *list, ReceivedUnits received,
                const void *order, void *table, void * /*scratch*/) {
  Addends addends{.order = order, .list = list, .count = params.count};
  received.count = params.units;
  accumulateParts(params, &addends, &received, 1, 0, table);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
