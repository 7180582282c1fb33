// Sorting lines that are cut between ranks, with static sizes.
#pragma once

#include "Partition/Rules/Rule.h"

namespace shardroute {

/// The elements of a line that each of so many ranks sorts, if none holds more than `longest`.
int64_t columnLength(int64_t longest, int64_t ranks);

/// For an `argsort` that gives all positions, and whose input and result are cut alike.
mlir::Value buildColumnsort(const LocalOp &local);

} // namespace shardroute
