// An optimizer's step, as each row's sum is finished.

#include "Kernels/Sums/MergedSum.h"
#include "Kernels/Sums/StepRule.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

template <typename Math>
class StepSink {
public:
  using Stored = typename Math::Stored;

  StepSink(const AccumulateParams &params, Tile<0> tile, SumTarget target)
      : tile(tile), first(tile.offsetIn(params.rows)), rates(ratesOf<Number>(*target.step)),
        weights(static_cast<Stored *>(target.table)),
        squares(static_cast<Stored *>(target.step->squares)),
        means(static_cast<Stored *>(target.step->mean)),
        isAdam(target.step->rule == RowStep::Rule::Adam) {}

  void prefetch(uint64_t row) const {
    const int64_t bytes = tile.columns() * sizeof(Stored);
    prefetchRow(weights + offsetOf(row), bytes);
    prefetchRow(squares + offsetOf(row), bytes);
    if (isAdam)
      prefetchRow(means + offsetOf(row), bytes);
  }

  [[gnu::always_inline]] void addOnly(uint64_t row, const Stored *values) {
    step(row, [&](int64_t c) { return load(values[c]); });
  }

  [[gnu::always_inline]] void start(uint64_t /*row*/, Sums<Math, 0> &sums) {
    for (int64_t c = 0; c < tile.columns(); ++c)
      sums.values[c] = 0;
  }

  [[gnu::always_inline]] void finish(uint64_t row, const Sums<Math, 0> &sums) {
    step(row, [&](int64_t c) { return static_cast<Number>(sums.values[c]); });
  }

  void end(uint64_t /*rows*/) {}

private:
  using Number = StepNumber<Stored>;

  static Number load(Stored value) { return static_cast<Number>(Math::widen(value)); }
  int64_t offsetOf(uint64_t row) const { return first + row * tile.width(); }

  template <typename Total>
  [[gnu::always_inline]] void step(uint64_t row, Total total) {
    if (isAdam)
      stepBy<RowStep::Rule::Adam>(offsetOf(row), total);
    else
      stepBy<RowStep::Rule::Adagrad>(offsetOf(row), total);
  }

  template <RowStep::Rule Rule, typename Total>
  [[gnu::always_inline]] void stepBy(int64_t offset, Total total) {
    constexpr bool hasMean = Rule == RowStep::Rule::Adam;
    const StepRates<Number> held = rates;
    Stored *weight = weights + offset, *square = squares + offset;
    Stored *mean = hasMean ? means + offset : nullptr;
    // The plan has seen to it that none of these overlap.
#pragma clang loop vectorize(assume_safety)
    for (int64_t c = 0, columns = tile.columns(); c < columns; ++c) {
      const Learned<Number> after = stepped<Rule>(
          held, {load(weight[c]), load(square[c]), hasMean ? load(mean[c]) : 0}, total(c));
      weight[c] = Math::narrow(after.weight);
      square[c] = Math::narrow(after.squares);
      if constexpr (hasMean)
        mean[c] = Math::narrow(after.mean);
    }
  }

  Tile<0> tile;
  int64_t first;
  StepRates<Number> rates;
  Stored *weights, *squares, *means;
  bool isAdam;
};

} // namespace

void stepRows(const AccumulateParams &params, Addends *all, const ReceivedUnits *received,
              int64_t count, int64_t firstRow, SumTarget target) {
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    withNumber(params.type, params.widenF32, [&]<typename Math>(Math) {
      if constexpr (std::is_floating_point_v<typename Math::Wide>)
        forEachTile<0>(params, [&](Tile<0> tile) {
          StepSink<Math> sink(params, tile, target);
          sumTile<Math, Slot>(params, tile, all, count, received, firstRow, sink);
        });
    });
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
