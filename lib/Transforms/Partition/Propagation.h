// Decides where each tensor of a function lies, and how each op is cut.
#pragma once

#include "Partition/FlowGraph.h"
#include "Partition/Redistribution.h"
#include "Partition/ShardingSearch.h"

namespace shardroute {

class Propagation {
public:
  /// Carries the arguments' placements forward, which decides those of the results. So a result
  /// lies where a reader of the program expects it, whatever is asked of the others.
  Propagation(Grid &grid, MoveCosts &costs, mlir::func::FuncOp function);

  /// Improves the plans for the results as they are now fixed, backward and forward in turn, until
  /// no fewer bytes move, and then in waves. A byte that a rank holds counts as `memoryWeight`
  /// sent.
  void settle(double memoryWeight = 0);

  const FlowGraph &graph() const { return graph_; }
  ShardingAttr resultSharding(unsigned number) const { return results[number]; }

  // For waves.

  void adopt(FlowNode &node, OpSharding plan);
  /// The node's best plan beside those of all others, if `penalty` is added to the bytes of each.
  OpSharding bestPlan(FlowNode &node, llvm::function_ref<double(const OpSharding &)> penalty);
  /// The plans that differ from the node's on one axis.
  llvm::SmallVector<OpSharding, 0> alternatives(const FlowNode &node);
  /// What moving it to all its users costs.
  double bytesOf(const FlowTensor &tensor) { return bytesToMeetAll(tensor, tensor.made); }
  /// What a plan costs by itself.
  double bytesWithin(const FlowNode &node, const OpSharding &plan);

private:
  enum class Sweep : uint8_t { First, Backward, Forward };

  ShardingSearch searchFor(const FlowNode &node, Sweep kind);

  /// Returns whether any plan changed.
  bool sweep(Sweep kind);
  bool decide(FlowNode &node, Sweep kind);
  void countNeeds(const FlowNode &node, int count);
  ShardingAttr followed(const FlowNode &node) const;
  ShardingAttr placeResult(mlir::Value value, ShardingAttr stated) const;

  Score score(const FlowNode &node, const OpSharding &plan, Sweep kind);
  double bytesToMeet(const FlowTensor &tensor, ShardingAttr made, ShardingAttr need,
                     size_t earlierNeeds);
  double bytesToMeetAll(const FlowTensor &tensor, ShardingAttr made);

  Grid &grid;
  MoveCosts &costs;
  mlir::func::FuncOp function;
  FlowGraph graph_;
  llvm::SmallVector<ShardingAttr> results;
  /// Whether a plan of this round has saved bytes or work.
  bool improved = false;
  double memoryWeight = 0;
};

/// The attributes of an argument or a result, with the sharding that it turned out to have.
mlir::NamedAttrList withSharding(mlir::DictionaryAttr attributes, ShardingAttr found);

/// The mesh of a function, once it is ready for propagation; null for a per-rank function.
mlir::FailureOr<MeshOp> meshToPropagateOn(mlir::func::FuncOp function);

} // namespace shardroute
