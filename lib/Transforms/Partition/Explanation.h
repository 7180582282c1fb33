// Tells users where tensors lie and why, and warns of those that are assembled.
#pragma once

#include "Partition/FlowGraph.h"

namespace shardroute {

/// A remark on a tensor within the function has metadata, for those who draw it: a name, the type
/// and the sharding.
class Explanation {
public:
  Explanation(Grid &grid, bool remarks, bool refusesGathers)
      : grid(grid), remarks(remarks), refusesGathers(refusesGathers) {}

  void placed(mlir::Location loc, const llvm::Twine &what, mlir::Type type, ShardingAttr sharding,
              const llvm::Twine &reason) const;
  /// For a result of the op.
  void computed(mlir::Operation *op, mlir::Type type, ShardingAttr sharding,
                const llvm::Twine &reason) const;
  void planned(const FlowNode &node) const;
  void moved(mlir::Location loc, mlir::Type type, ShardingAttr from, ShardingAttr to,
             double bytes) const;

  /// For a tensor that an op can only take whole.
  void neededWhole(mlir::Operation *op, const FlowTensor &tensor, llvm::StringRef reason);
  /// Looks for operands that the op assembles along a dimension that it cannot cut.
  void reviewOperands(const FlowNode &node);

  bool hasRefused() const { return refused; }

private:
  void gathered(mlir::Operation *op, const FlowTensor &tensor, ShardingAttr need,
                const llvm::Twine &reason);

  Grid &grid;
  bool remarks, refusesGathers;
  bool refused = false;
};

} // namespace shardroute
