// From `shard.reshard` and `shard.halo` to the runtime's description of them.
#pragma once

#include "shardroute/Core/Resharding.h"
#include "shardroute/Dialect/Queries.h"

namespace shardroute {

/// The type of the whole tensor, and the two shardings. An entry of `shard.reshards`.
mlir::ArrayAttr describeReshard(ReshardOp op);
/// The same, followed by the windows.
mlir::ArrayAttr describeReshard(HaloOp op);
/// The mesh, which lies around `op`, is static.
runtime::Resharding reshardingOf(mlir::Operation *op, mlir::ArrayAttr description);

/// For an op of a specialized function.
template <typename Op>
runtime::ReshardSteps stepsOf(Op op) {
  return runtime::reshardSteps(reshardingOf(op, describeReshard(op)), *specializedRank(op));
}

} // namespace shardroute
