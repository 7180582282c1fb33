// What a `RowStep` does to one element, on any device.
#pragma once

#include "Kernels/Common/Comparison.h"
#include "shardroute/Runtime/Kernels/RowStep.h"

#include <cmath>
#include <type_traits>

namespace shardroute::runtime {

/// As in PyTorch, f32 is not widened, and narrower floats are computed in f32.
template <typename Stored>
using StepNumber = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

/// A step's numbers in the type that it computes in.
template <typename Number>
struct StepRates {
  Number sign, rate, epsilon, meanGain, squaresGain;
};

template <typename Number>
SHARDROUTE_ON_ANY_DEVICE static StepRates<Number> ratesOf(const RowStep &step) {
  return {static_cast<Number>(step.maximizes ? -1 : 1),
          static_cast<Number>(step.rateFactor ? step.rate * *step.rateFactor : step.rate),
          static_cast<Number>(step.epsilon), static_cast<Number>(1 - step.meanDecay),
          static_cast<Number>(1 - step.squaresDecay)};
}

/// An element of the table, with its state.
template <typename Number>
struct Learned {
  Number weight, squares, mean;
};

template <RowStep::Rule Rule, typename Number>
SHARDROUTE_ON_ANY_DEVICE static Learned<Number> stepped(const StepRates<Number> &rates,
                                                        Learned<Number> element, Number total) {
  const Number gradient = rates.sign * total;
  if constexpr (Rule == RowStep::Rule::Adagrad) {
    element.squares += gradient * gradient;
    element.mean = gradient;
  } else {
    element.squares += (gradient * gradient - element.squares) * rates.squaresGain;
    element.mean += (gradient - element.mean) * rates.meanGain;
  }
  Number root;
  if constexpr (std::is_same_v<Number, float>)
    root = ::sqrtf(element.squares);
  else
    root = ::sqrt(element.squares);
  element.weight -= rates.rate * (element.mean / (root + rates.epsilon));
  return element;
}

} // namespace shardroute::runtime
