// Scatter-add as a segmented sum over a sorted order.

#include "CPU/Kernels/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// The sums of one outer index. `Width` is the row's width if it is known here, and otherwise 0.
template <typename Math, typename Slot, int64_t Width>
class SegmentedSum {
public:
  using Stored = typename Math::Stored;

  SegmentedSum(const AccumulateParams &params, const Stored *list, const Slot *order, Stored *table)
      : list(list), rows(order), entries(order + params.count), table(table),
        width(Width ? Width : params.width), ahead(prefetchDistance(width * sizeof(Stored))) {
    while (live < params.count && rows[live] >= 0)
      ++live;
  }

  void run() const {
    for (int64_t begin = 0, end = 0; begin < live; begin = end) {
      if constexpr (Width > 0) {
        end = sumColumns(begin, 0, Width);
      } else {
        for (int64_t column = 0; column < width; column += tile)
          end = sumColumns(begin, column, std::min(tile, width - column));
      }
    }
  }

private:
  /// The columns whose sums are held at once.
  static constexpr int64_t tile = Width ? Width : 1024;

  /// Sums some columns of the segment that starts at `begin`, and returns where it ends.
  [[gnu::always_inline]] int64_t sumColumns(int64_t begin, int64_t column, int64_t columns) const {
    const Slot row = rows[begin];
    Stored *__restrict target = table + row * width + column;
    auto term = [&](int64_t i) {
      if (Width == 0 && i + ahead < live) {
        prefetchRow(list + entries[i + ahead] * width + column, columns * sizeof(Stored));
        prefetchRow(table + rows[i + ahead] * width + column, columns * sizeof(Stored));
      }
      return list + entries[i] * width + column;
    };
    auto continues = [&](int64_t i) { return i < live && rows[i] == row; };

    const Stored *__restrict values = term(begin);
    int64_t next = begin + 1;
    // Most rows of an embedding table are touched once, and need no buffer.
    if (Width == 0 && !continues(next)) {
      for (int64_t c = 0; c < columns; ++c)
        target[c] = Math::narrow(Math::add(Math::widen(target[c]), Math::widen(values[c])));
      return next;
    }
    typename Math::Wide sums[tile]; // NOLINT(modernize-avoid-c-arrays): see Kernels.h.
    for (int64_t c = 0; c < columns; ++c)
      sums[c] = Math::add(Math::widen(target[c]), Math::widen(values[c]));
    for (; continues(next); ++next) {
      const Stored *__restrict more = term(next);
      for (int64_t c = 0; c < columns; ++c)
        sums[c] = Math::add(sums[c], Math::widen(more[c]));
    }
    for (int64_t c = 0; c < columns; ++c)
      target[c] = Math::narrow(sums[c]);
    return next;
  }

  const Stored *list;
  const Slot *rows;
  const Slot *entries;
  Stored *table;
  int64_t width;
  int64_t ahead;
  int64_t live = 0;
};

template <typename Math, typename Slot, int64_t Width>
void sumAll(const AccumulateParams &params, const void *list, const void *order, void *table) {
  using Stored = typename Math::Stored;
  for (int64_t outer = 0; outer < params.outer; ++outer)
    SegmentedSum<Math, Slot, Width>(
        params, static_cast<const Stored *>(list) + outer * params.count * params.width,
        static_cast<const Slot *>(order),
        static_cast<Stored *>(table) + outer * params.rows * params.width)
        .run();
}

} // namespace

void accumulate(const AccumulateParams &params, const void *list, const void *order, void *table) {
  if (params.width == 0 || params.count == 0)
    return;
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    withNumber(params.type, params.widenF32, [&]<typename Math>(Math) {
      // Scalars, and the coordinates of meshes, keep their sums in registers.
      if constexpr (std::is_floating_point_v<typename Math::Wide> && sizeof(Slot) == 4) {
        auto fixed = [&]<int64_t... Width>(std::integer_sequence<int64_t, Width...>) {
          return ((params.width == Width &&
                   (sumAll<Math, Slot, Width>(params, list, order, table), true)) ||
                  ...);
        };
        if (fixed(std::integer_sequence<int64_t, 1, 2, 3, 4>()))
          return;
      }
      sumAll<Math, Slot, 0>(params, list, order, table);
    });
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
