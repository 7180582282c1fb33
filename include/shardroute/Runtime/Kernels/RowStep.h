// An optimizer's step on the rows that a sum names, which takes the place of adding to them.
#pragma once

#include <cstdint>

namespace shardroute::runtime {

/// Each row's total is its gradient. The rules are those of PyTorch's sparse optimizers.
struct RowStep {
  enum class Rule : int64_t { Adagrad, Adam };

  Rule rule;
  bool maximizes;
  double rate, epsilon;
  /// For Adam: how much of each average is kept.
  double meanDecay, squaresDecay;
  /// Null, or a factor of the rate in the device's memory.
  const double *rateFactor;
  /// These are shaped like the table. Adagrad keeps the sum of the squares, and has no mean.
  void *squares, *mean;
};

/// Where the totals of a sum go.
struct SumTarget {
  // NOLINTNEXTLINE(google-explicit-constructor): most are just a table.
  SumTarget(void *table, const RowStep *step = nullptr) : table(table), step(step) {}

  void *table;
  /// Null, or in host memory. Only for a table of floats that is not fresh.
  const RowStep *step;
};

} // namespace shardroute::runtime
