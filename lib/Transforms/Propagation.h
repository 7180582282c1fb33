// Decides, on a mesh of one axis, where each tensor of a function lies and how each op is cut.
#pragma once

#include "Support.h"

namespace shardroute {

/// Placements here are canonical: a shard always lists its sizes, so that equal cuts compare equal,
/// and on a single rank everything is replicated.
class Propagation {
public:
  /// The placements under which an op runs.
  struct Plan {
    llvm::SmallVector<Placement, 3> operands;
    Placement result;
  };

  Propagation(mlir::func::FuncOp function, int64_t ranks);

  /// Where a value is meant to lie. An op may compute it elsewhere, and it is moved only if needed.
  Placement placementOf(mlir::Value value) const { return placements.lookup(value); }
  Placement resultPlacement(unsigned number) const;
  const Plan &planOf(ShardingRuleOpInterface op) const { return plans.at(op); }

  /// As a user would write it: without sizes, if they are the default.
  Placement compact(Placement placement) const;

private:
  Placement canonical(ShardingAttr sharding, mlir::Value value) const;
  Placement defaultOf(mlir::Value value) const;
  void collectWishes();
  void decide(ShardingRuleOpInterface op);

  mlir::func::FuncOp function;
  int64_t ranks;
  /// Where a value's first user that has a preference would like it.
  llvm::DenseMap<mlir::Value, Placement> wishes;
  llvm::DenseMap<mlir::Value, Placement> placements;
  /// Where an op's result would lie if no user had a wish, which is where a caller finds it.
  llvm::DenseMap<mlir::Value, Placement> defaults;
  llvm::DenseMap<mlir::Operation *, Plan> plans;
};

} // namespace shardroute
