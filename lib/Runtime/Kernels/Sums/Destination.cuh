// What becomes of a row's total on a GPU: it is added to the row, or an optimizer steps by it.
#pragma once

#include "Kernels/Common/Arithmetic.cuh"
#include "Kernels/Sums/StepRule.h"

#include <tuple>

namespace shardroute::runtime::cuda {

/// A `SumTarget` that a kernel can take.
struct Destination {
  Destination() = default;
  explicit Destination(SumTarget target)
      : table(target.table), step(target.step ? *target.step : RowStep{}),
        steps(target.step != nullptr) {}

  auto pointers() { return std::tie(table, step.squares, step.mean, step.rateFactor); }
  /// That of all the memory that it writes.
  int64_t alignment() const { return commonAlignment(table, step.squares, step.mean); }

  /// What the addends of a packet are combined with. Packets count from the table's start.
  template <typename Math>
  __device__ typename Math::Wide start(const AccumulateParams &params, int64_t packet) const {
    return steps ? Math::identity() : Math::start(params, at<Math>(table, packet));
  }

  template <typename Math>
  __device__ void finish(int64_t packet, typename Math::Wide total) const {
    if constexpr (std::is_floating_point_v<typename Math::Scalar::Wide>)
      if (steps)
        return step.rule == RowStep::Rule::Adam
                   ? stepBy<RowStep::Rule::Adam, Math>(packet, total)
                   : stepBy<RowStep::Rule::Adagrad, Math>(packet, total);
    at<Math>(table, packet) = Math::narrow(total);
  }

  void *table = nullptr;
  RowStep step{};
  bool steps = false;

private:
  template <typename Math>
  __device__ static typename Math::Stored &at(void *tensor, int64_t packet) {
    return static_cast<typename Math::Stored *>(tensor)[packet];
  }

  template <RowStep::Rule Rule, typename Math>
  __device__ void stepBy(int64_t packet, typename Math::Wide total) const {
    using Element = typename Math::Scalar::Stored;
    using Number = StepNumber<Element>;
    constexpr bool hasMean = Rule == RowStep::Rule::Adam;
    const StepRates<Number> rates = ratesOf<Number>(step);
    typename Math::Stored weight = at<Math>(table, packet);
    typename Math::Stored squares = at<Math>(step.squares, packet);
    typename Math::Stored mean = hasMean ? at<Math>(step.mean, packet) : squares;
    for (int lane = 0; lane < Math::lanes; ++lane) {
      const Learned<Number> after = stepped<Rule, Number>(rates,
                                                          {static_cast<Number>(weight.lanes[lane]),
                                                           static_cast<Number>(squares.lanes[lane]),
                                                           static_cast<Number>(mean.lanes[lane])},
                                                          static_cast<Number>(total.lanes[lane]));
      weight.lanes[lane] = static_cast<Element>(after.weight);
      squares.lanes[lane] = static_cast<Element>(after.squares);
      mean.lanes[lane] = static_cast<Element>(after.mean);
    }
    at<Math>(table, packet) = weight;
    at<Math>(step.squares, packet) = squares;
    if constexpr (hasMean)
      at<Math>(step.mean, packet) = mean;
  }
};

} // namespace shardroute::runtime::cuda
