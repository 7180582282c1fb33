// Summing the addends for each request before they travel.

#include "Kernels/Sums/SegmentedSum.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Takes sums in the order of their requests.
template <typename Math, typename Slot, int64_t Width>
class UnitSink {
public:
  using Stored = typename Math::Stored;
  using Wide = typename Math::Wide;

  UnitSink(const AccumulateParams &params, Tile<Width> tile, const void *units, void *output)
      : tile(tile), units(static_cast<const Slot *>(units)), output(static_cast<Stored *>(output)),
        unitWidth(params.outer * params.width) {}

  void prefetch(uint64_t /*request*/) const {}

  void addOnly(uint64_t request, const Stored *values) {
    skipTo(request);
    if (units[request] < 0)
      write(request, [=](int64_t c) { return Math::widen(values[c]); });
    else
      std::memcpy(output + units[request] * unitWidth + tile.offsetInUnit(), values,
                  tile.columns() * sizeof(Stored));
  }

  [[gnu::always_inline]] void start(uint64_t request, Sums<Math, Width> &sums) {
    skipTo(request);
    for (int64_t c = 0; c < tile.columns(); ++c)
      sums.values[c] = identity;
  }

  [[gnu::always_inline]] void finish(uint64_t request, const Sums<Math, Width> &sums) {
    write(request, [&](int64_t c) { return sums.values[c]; });
  }

  /// Writes the identity for the requests before this one that had no addends.
  void skipTo(uint64_t request) {
    for (; written < request; ++written)
      write(written, [](int64_t) { return identity; });
    ++written;
  }

private:
  static constexpr Wide identity = static_cast<Wide>(-0.0);

  template <typename SumOf>
  [[gnu::always_inline]] void write(uint64_t request, SumOf sumOf) const {
    const Slot unit = units[request];
    if (unit >= 0) {
      Stored *__restrict row = output + unit * unitWidth + tile.offsetInUnit();
      for (int64_t c = 0; c < tile.columns(); ++c)
        row[c] = Math::narrow(sumOf(c));
      return;
    }
    // A subtotal is aligned only like the table's elements.
    auto *__restrict row = reinterpret_cast<std::byte *>(output + ~unit * unitWidth);
    for (int64_t c = 0; c < tile.columns(); ++c) {
      const Wide sum = sumOf(c);
      std::memcpy(row + (tile.offsetInUnit() + c) * sizeof(Wide), &sum, sizeof(Wide));
    }
  }

  Tile<Width> tile;
  const Slot *units;
  Stored *output;
  int64_t unitWidth;
  uint64_t written = 0;
};

} // namespace

void subtotal(const AccumulateParams &params, const void *list, const void *order,
              const void *units, void *output, void * /*scratch*/) {
  if (params.combiner != Combiner::Sum)
    return selectIntoUnits(params, list, order, units, output);
  forEachTypedTile(
      params, [&]<typename Math, typename Slot, int64_t Width>(Math, Slot, Tile<Width> tile) {
        const Addends addends{.order = order,
                              .list = list,
                              .count = params.count,
                              .end = findRow<Slot>(order, params.count, params.rows)};
        UnitSink<Math, Slot, Width> sink(params, tile, units, output);
        Segments<Math, Slot, Width>(params, tile, addends, {}, 0).sumBelow(params.rows, sink);
        sink.skipTo(params.rows);
      });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
