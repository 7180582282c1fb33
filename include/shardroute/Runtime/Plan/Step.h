// A sparse optimizer's step, which is a plan's sum with another ending.
#pragma once

#include "shardroute/Executable.h"
#include "shardroute/Runtime/Kernels/RowStep.h"

namespace shardroute::runtime {

/// Collective. Runs a plan whose one op adds to its first argument in place, but each row that it
/// names takes `step` by its total instead. That sends nothing more than the sum does.
///
/// `state` has the squares, for Adam the mean, and perhaps an f64 scalar that multiplies the rate.
/// They take the place of the step's pointers.
Status runStep(Plan &plan, std::span<const DLTensor> inputs, const RowStep &step,
               std::span<const DLTensor> state);

} // namespace shardroute::runtime
