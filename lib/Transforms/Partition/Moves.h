// Builds a redistribution from collectives.
#pragma once

#include "Partition/PartBuilder.h"

namespace shardroute {

/// The ranks' parts of a tensor under `to`, from their parts under `from`.
mlir::Value buildMove(PartBuilder &builder, mlir::RankedTensorType whole, mlir::Value local,
                      ShardingAttr from, ShardingAttr to);

} // namespace shardroute
