// A function on whole tensors as propagation sees it: nodes that take tensors and make others.
#pragma once

#include "Partition/Rules/Rule.h"

#include <deque>

namespace shardroute {

struct FlowNode;

struct FlowTensor {
  void need(ShardingAttr sharding, int count = 1);

  mlir::RankedTensorType type;
  /// Null until it is decided.
  ShardingAttr made;
  /// Each sharding that users need, with their number.
  llvm::SmallVector<std::pair<ShardingAttr, int>, 2> needs;
  /// Where the arguments alone put it, before users draw their moves ahead of the ops that make it.
  ShardingAttr natural = made;
  /// How often it is made in a call. A move is lifted out of the loops that do not make it.
  double repeats = 1;
  /// It costs nothing anywhere.
  bool uniform = false;
  /// Some user cannot take terms, so that finishing a reduction costs the others nothing.
  bool getsResolved = false;
  /// Null if the program fixes its placement.
  FlowNode *maker = nullptr;
  llvm::SmallVector<FlowNode *, 2> users;
};

/// An op with a rule, or a value that a loop or a branch passes on.
struct FlowNode {
  /// The op, or the result of the loop or the branch.
  mlir::Value anchor;
  ShardingRule rule;
  /// Null for an operand that is a scalar or is not read.
  llvm::SmallVector<FlowTensor *, 3> operands;
  llvm::SmallVector<FlowTensor *, 1> results;
  double repeats;
  OpSharding plan;
  /// Whether its plan pays only together with those of its neighbours.
  bool isFromWave = false;
};

/// Starts out with what the program fixes: arguments, redistributions, and ops without a rule.
class FlowGraph {
public:
  FlowGraph(Grid &grid, mlir::func::FuncOp function);

  FlowTensor &tensorOf(mlir::Value value) const { return *tensorsByValue.at(value); }
  /// Null unless the value is the first result of an op with a rule, or is passed on.
  const FlowNode *nodeOf(mlir::Value value) const { return nodesByValue.lookup(value); }

  /// Whether nothing needs the op's result to be computed: it is uniform, or a pad or a slice that
  /// all users read through.
  bool skips(mlir::Operation *op) const;

  /// In the order of the program.
  std::deque<FlowNode> nodes;
  bool hasLoops = false;

private:
  void findBypassed(mlir::func::FuncOp function);
  FlowTensor &add(mlir::Value value, double repeats, ShardingAttr made = {});
  FlowNode &addNode(mlir::Value anchor, ShardingRule rule, double repeats);
  FlowNode &addPassage(mlir::Value result, double repeats);
  void connect(FlowNode &node, mlir::Value operand);
  void needWhole(mlir::Value value);
  void addBlock(mlir::Block &block, double repeats);
  void addOp(mlir::Operation *op, double repeats);
  void addCall(CallPerRankOp call, double repeats);
  void addLoop(mlir::scf::ForOp loop, double repeats);
  void addBranch(mlir::scf::IfOp branch, double repeats);

  Grid &grid;
  std::deque<FlowTensor> tensors;
  llvm::DenseSet<mlir::Operation *> bypassed;
  llvm::DenseMap<mlir::Value, FlowTensor *> tensorsByValue;
  llvm::DenseMap<mlir::Value, FlowNode *> nodesByValue;
};

} // namespace shardroute
