// Scatter-add as a segmented sum over one sorted order, or over a merge of several.

#include "Kernels/Rows/RowCopy.h"
#include "Kernels/Sums/MergedSum.h"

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

template <typename Math, typename Slot, int64_t Width>
void addTile(const AccumulateParams &params, Tile<Width> tile, Addends *all, int64_t count,
             const ReceivedUnits *received, int64_t firstRow, void *table) {
  typename TableSink<Math, Width>::Buffers buffers;
  TableSink<Math, Width> sink(params, tile, table, buffers);
  sumTile<Math, Slot>(params, tile, all, count, received, firstRow, sink);
}

} // namespace

void accumulateParts(const AccumulateParams &params, Addends *all, const ReceivedUnits *received,
                     int64_t count, int64_t firstRow, SumTarget target) {
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    for (Addends *addends = all; addends < all + count; ++addends) {
      addends->begin = findRow<Slot>(addends->order, addends->count, firstRow);
      addends->end = findRow<Slot>(addends->order, addends->count, firstRow + params.rows);
    }
  });
  if (params.combiner != Combiner::Sum)
    return selectIntoRows(params, all, received, count, firstRow, target.table);
  if (target.step)
    return stepRows(params, all, received, count, firstRow, target);
  forEachTypedTile(params, [&]<typename Math, typename Slot>(Math, Slot, auto tile) {
    addTile<Math, Slot>(params, tile, all, count, received, firstRow, target.table);
  });
}

void accumulate(const AccumulateParams &params, const void *list, ReceivedUnits received,
                const void *order, SumTarget target, void * /*scratch*/) {
  Addends addends{.order = order, .list = list, .count = params.count};
  received.count = params.units;
  accumulateParts(params, &addends, &received, 1, 0, target);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
