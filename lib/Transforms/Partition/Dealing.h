// Code for hashed dimensions, whose parts are too scattered to be listed.
#pragma once

#include "Partition/PartBuilder.h"
#include "Support/Number.h"

namespace shardroute {

/// `Layout::positions` as code. What depends on the rank alone is built by `builder`, further out.
Number wholePosition(PartBuilder &builder, mlir::ImplicitLocOpBuilder &inside, const Layout &layout,
                     int64_t dim, Number local);

/// A move between shardings without a root that differ only in their cuts of `dim`. Each rank
/// gathers the positions that it is to hold, along a route that is planned once.
mlir::Value buildRedeal(PartBuilder &builder, mlir::RankedTensorType whole, mlir::Value local,
                        ShardingAttr from, ShardingAttr to, int64_t dim);

} // namespace shardroute
