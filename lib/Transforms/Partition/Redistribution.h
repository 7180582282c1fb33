// How a tensor gets from one canonical sharding to another, and what that costs.
#pragma once

#include "Partition/Grid.h"

namespace shardroute {

/// The shardings after each step of the way, the last of which is `to`. Each step is at most one
/// collective. Without a reduction or a hash there is one step. One that changes a hash changes
/// only the cuts of its dimension.
llvm::SmallVector<ShardingAttr, 3> stepsBetween(Grid &grid, mlir::RankedTensorType whole,
                                                ShardingAttr from, ShardingAttr to);

class MoveCosts {
public:
  explicit MoveCosts(Grid &grid) : grid(grid) {}

  /// The bytes that reach the busiest rank of each step, together.
  double bytes(mlir::RankedTensorType whole, ShardingAttr from, ShardingAttr to);

private:
  Grid &grid;
  llvm::DenseMap<std::tuple<mlir::Type, mlir::Attribute, mlir::Attribute>, double> known;
};

} // namespace shardroute
