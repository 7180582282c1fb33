// Sums over a sorted order, apart from where the sums go.
#pragma once

#include "Kernels/Common/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// The columns of one outer index that are summed in one pass. `Width` is the row's width if it is
/// known here, and otherwise 0.
template <int64_t Width>
struct Tile {
  static constexpr int64_t capacity = Width ? Width : 1024;

  int64_t width() const { return Width ? Width : rowWidth; }
  int64_t columns() const { return Width ? Width : columnCount; }
  /// Where the tile starts within a row laid out as [outer, width].
  int64_t offsetInUnit() const { return outer * width() + column; }
  /// Where it starts within a tensor [outer, rows, width]. An empty one may be null.
  int64_t offsetIn(int64_t rows) const { return rows ? outer * rows * width() + column : 0; }

  int64_t rowWidth, outer, column, columnCount;
};

template <int64_t Width, typename Body>
void forEachTile(const AccumulateParams &params, Body body) {
  constexpr int64_t step = Tile<Width>::capacity;
  for (int64_t outer = 0; outer < params.outer; ++outer)
    for (int64_t column = 0; column < params.width; column += step)
      body(Tile<Width>{params.width, outer, column, std::min(step, params.width - column)});
}

/// One row's sums, which stay in registers if the width is known.
template <typename Math, int64_t Width>
struct Sums {
  typename Math::Wide values[Tile<Width>::capacity]; // NOLINT(modernize-avoid-c-arrays)
};

/// Walks through a sorted order, and adds up the entries that it pairs with each row.
template <typename Math, typename Slot, int64_t Width>
class Segments {
public:
  using Stored = typename Math::Stored;
  using Wide = typename Math::Wide;

  /// The sink's row 0 is `firstRow` in the order.
  Segments(const AccumulateParams &params, Tile<Width> tile, const Addends &addends,
           ReceivedUnits received, int64_t firstRow)
      : tile(tile), rows(static_cast<const Slot *>(addends.order)), entries(rows + addends.count),
        place(addends.next), end(addends.end), firstRow(firstRow),
        listed(addends.source ? 0 : addends.count - received.count),
        list(static_cast<const Stored *>(addends.list) + tile.offsetIn(listed)),
        source(addends.source), units(static_cast<const Stored *>(received.units)),
        terms(static_cast<const Slot *>(received.terms)), unitWidth(params.outer * params.width),
        ahead(prefetchDistance(tile.columns() * sizeof(Stored))),
        listRows(static_cast<const Slot *>(addends.listRows)),
        scales(static_cast<const Wide *>(addends.scales)) {}

  int64_t next() const { return place; }
  /// The row of the next entry. Past the last one, it is larger than any row.
  uint64_t head() const { return rowAt(place); }

  /// Gives `sink` the sums of all rows below `limit`.
  template <typename Sink>
  [[gnu::always_inline]] void sumBelow(uint64_t limit, Sink &sink) {
    for (uint64_t row = head(); row < limit; row = head()) {
      // Most rows of an embedding table are touched once, and need no buffer.
      if (Width == 0 && rowAt(place + 1) != row && !isSubtotal(entries[place]) && !scales) {
        prefetchOrder();
        prefetch(sink);
        sink.addOnly(row, addend(entries[place++]));
        continue;
      }
      if constexpr (Width > 0)
        prefetchNarrow();
      Sums<Math, Width> sums;
      sink.start(row, sums);
      addSegment(row, sink, sums);
      sink.finish(row, sums);
    }
  }

  /// Adds the entries of `row`, which is the head.
  template <typename Sink>
  [[gnu::always_inline]] void addSegment(uint64_t row, const Sink &sink, Sums<Math, Width> &sums) {
    const auto named = static_cast<Slot>(row + firstRow);
    prefetchOrder();
    auto add = [&](const Stored *__restrict values) {
      for (int64_t c = 0; c < tile.columns(); ++c)
        sums.values[c] = Math::add(sums.values[c], Math::widen(values[c]));
    };
    // For a narrow row, asking where an entry lies costs as much as adding it.
    if (Width > 0 && entries[place] < listed && !listRows) {
      do
        add(list + entries[place++] * tile.width());
      while (place < end && rows[place] == named && entries[place] < listed);
    }
    if constexpr (Width == 0)
      while (!scales && addBatch(named, sink, sums)) {
      }
    for (; place < end && rows[place] == named; ++place) {
      prefetch(sink);
      if (isSubtotal(entries[place]))
        addSubtotal(entries[place], sums);
      else if (scales)
        addScaled(entries[place], sums);
      else
        add(addend(entries[place]));
    }
  }

private:
  uint64_t rowAt(int64_t at) const { return at < end ? rows[at] - firstRow : ~uint64_t{0}; }

  bool isSubtotal(int64_t entry) const {
    return entry >= listed && !source && terms[entry - listed] < 0;
  }

  const Stored *addend(int64_t entry) const {
    if (entry < listed)
      return list + (listRows ? listRows[entry] : entry) * tile.width();
    if (!source)
      return units + (entry - listed) * unitWidth + tile.offsetInUnit();
    const int64_t number = partOf(source->bounds, source->count, entry);
    const PartedTable::Part &part = source->parts[number];
    return reinterpret_cast<const Stored *>(part.data + tile.outer * part.outerPitch +
                                            (entry - source->bounds[number]) * part.rowPitch) +
           tile.column;
  }

  /// Adds some entries of a row, in their order, to a strip of sums that stays in registers
  /// meanwhile. Says whether more may follow.
  template <typename Sink>
  [[gnu::always_inline]] bool addBatch(Slot named, const Sink &sink, Sums<Math, Width> &sums) {
    constexpr int64_t most = 16, strip = 32;
    const Stored *batch[most]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
    int64_t count = 0, first = 0;
    for (; count < most && place < end && rows[place] == named && !isSubtotal(entries[place]);
         ++place) {
      prefetch(sink);
      batch[count++] = addend(entries[place]);
    }
    for (; first + strip <= tile.columns(); first += strip) {
      Sums<Math, strip> held;
      std::memcpy(held.values, sums.values + first, sizeof(held));
      for (int64_t row = 0; row < count; ++row)
#pragma clang loop unroll(full)
        for (int64_t c = 0; c < strip; ++c)
          held.values[c] = Math::add(held.values[c], Math::widen(batch[row][first + c]));
      std::memcpy(sums.values + first, held.values, sizeof(held));
    }
    for (int64_t row = 0; row < count && first < tile.columns(); ++row) {
      const Stored *__restrict values = batch[row];
      for (int64_t c = first; c < tile.columns(); ++c)
        sums.values[c] = Math::add(sums.values[c], Math::widen(values[c]));
    }
    return count == most;
  }

  [[gnu::always_inline]] void addScaled(int64_t entry, Sums<Math, Width> &sums) const {
    if constexpr (std::is_floating_point_v<Wide>) {
      const Stored *__restrict values = addend(entry);
      const Wide scale = scales[entry];
      for (int64_t c = 0; c < tile.columns(); ++c)
        sums.values[c] += scale * Math::widen(values[c]);
    }
  }

  /// A subtotal is aligned only like the table's elements.
  [[gnu::always_inline]] void addSubtotal(int64_t entry, Sums<Math, Width> &sums) const {
    const auto *bytes = reinterpret_cast<const std::byte *>(units + (entry - listed) * unitWidth);
    for (int64_t c = 0; c < tile.columns(); ++c) {
      Wide value;
      std::memcpy(&value, bytes + (tile.offsetInUnit() + c) * sizeof(Wide), sizeof(Wide));
      sums.values[c] = Math::add(sums.values[c], value);
    }
  }

  template <typename Sink>
  [[gnu::always_inline]] void prefetch(const Sink &sink) const {
    if (Width == 0 && place + ahead < end) {
      prefetchRow(addend(entries[place + ahead]), tile.columns() * sizeof(Stored));
      sink.prefetch(rowAt(place + ahead));
      if (listRows && place + 2 * ahead < end)
        __builtin_prefetch(listRows + entries[place + 2 * ahead]);
    }
  }

  /// Among so many rows, the hardware loses track of the order.
  [[gnu::always_inline]] void prefetchOrder() const {
    constexpr int64_t distance = 128;
    if (Width == 0 && place + distance < end) {
      __builtin_prefetch(rows + place + distance);
      __builtin_prefetch(entries + place + distance);
    }
  }

  /// Narrow rows share their cache lines, so once for each segment is enough.
  [[gnu::always_inline]] void prefetchNarrow() const {
    constexpr int64_t distance = 256;
    if (place + 2 * distance < end) {
      __builtin_prefetch(rows + place + 2 * distance);
      __builtin_prefetch(entries + place + 2 * distance);
      __builtin_prefetch(addend(entries[place + distance]));
    }
  }

  Tile<Width> tile;
  const Slot *rows, *entries;
  int64_t place, end, firstRow, listed;
  const Stored *list;
  const PartedTable *source;
  const Stored *units;
  const Slot *terms;
  int64_t unitWidth, ahead;
  const Slot *listRows;
  const Wide *scales;
};

/// The first place in an order whose row is `row` or later. The -1 at its end is later than all.
template <typename Slot>
int64_t findRow(const void *order, int64_t count, int64_t row) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    const Slot found = static_cast<const Slot *>(order)[middle];
    if (found >= 0 && found < row)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/// Calls `body(math, slot, tile)` with values of the types that suit the sum, for each tile.
template <typename Body>
void forEachTypedTile(const AccumulateParams &params, Body body) {
  withInteger(params.slotBytes, [&]<typename Slot>(Slot slot) {
    withNumber(params.type, params.widenF32, [&]<typename Math>(Math math) {
      auto onTile = [&](auto tile) { body(math, slot, tile); };
      // Scalars, and the coordinates of meshes, keep their sums in registers.
      if constexpr (std::is_floating_point_v<typename Math::Wide> &&
                    sizeof(typename Math::Stored) >= 4 && sizeof(Slot) == 4) {
        auto fixed = [&]<int64_t... Width>(std::integer_sequence<int64_t, Width...>) {
          return ((params.width == Width && (forEachTile<Width>(params, onTile), true)) || ...);
        };
        if (fixed(std::integer_sequence<int64_t, 1, 2, 3, 4>()))
          return;
      }
      forEachTile<0>(params, onTile);
    });
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
