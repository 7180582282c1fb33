// The order in which a CPU runs the loops of a structured op on buffers.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// The op sees streams of numbers that are linear in its loop counters: the offset into each
/// operand, and then the value of each `linalg.index`.
struct LoopNest {
  struct Loop {
    int64_t extent;
    /// What a step adds to each stream.
    Shape strides;
    /// Its steps all go to the same elements of the outputs.
    bool reduces = false;
  };

  /// Cuts what is left of a loop into pieces of `step`, and a shorter last one. The first level is
  /// the outermost. After the last, one vector is left of `vectorLoop`, and one step of the others.
  struct Level {
    size_t loop;
    int64_t step;
  };

  /// Null if the body has no form on vectors, or the streams are not linear.
  static std::optional<LoopNest> of(mlir::linalg::LinalgOp op);

  Shape starts;
  std::vector<Loop> loops;
  std::vector<Level> levels;
  size_t vectorLoop = 0;
  int64_t lanes = 1;
  /// The levels from this one on all reduce, and the outputs stay in registers within them.
  size_t firstInRegisters = 0;
  /// Those registers start from the combiners' identities, and are combined with the outputs last.
  /// That sums in blocks, which is more accurate than one by one.
  bool hasSubtotals = false;
};

} // namespace shardroute
