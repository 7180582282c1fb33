// Questions about the routes that ops use, which the ops that made them answer.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Dialect/Queries.h"

namespace shardroute {

namespace attr {
/// On a routed op whose rows differ in size between groups: the elements of the largest, for costs.
inline constexpr llvm::StringLiteral rowElements = "shard.row_elements";
/// On a routed op whose owners have their rows from one `hashed` cut, so that few requests suffice.
inline constexpr llvm::StringLiteral hashed = "shard.hashed";
/// See `statedCombiner`.
inline constexpr llvm::StringLiteral combiner = "shard.combiner";
/// On a jagged exchange: every so many ranks of its group use each other's windows.
inline constexpr llvm::StringLiteral perNode = "shard.per_node";
} // namespace attr

/// The value that this one is a cast of, or that the function's preparer returns as this state.
mlir::Value originOf(mlir::Value value);

/// The `bucket` that buckets, places, asks or an arrangement stem from, or null.
BucketOp bucketOf(mlir::Value value);

/// The sizes of a `bucket` or a `plan` on every rank.
class BucketTables {
public:
  BucketTables(llvm::ArrayRef<int64_t> rows, llvm::ArrayRef<int64_t> requests,
               llvm::ArrayRef<int64_t> capacities);
  explicit BucketTables(BucketOp op)
      : BucketTables(op.getRows(), op.getRequests(), op.getCapacities()) {}
  explicit BucketTables(PlanOp op)
      : BucketTables(op.getRows(), op.getRequests(), op.getRequests()) {}

  /// As `runtime::BucketSizes` takes them.
  llvm::ArrayRef<int64_t> words() const { return words_; }
  /// Valid as long as this is.
  runtime::BucketSizes on(int64_t rank) const { return {rank, ranks_, words_.data()}; }
  /// At least what the slots of any rank have to count.
  int64_t mostSlots() const { return mostSlots_; }

private:
  int64_t ranks_;
  Shape words_;
  int64_t mostSlots_;
};

/// The most entries that a rank serves within its node: its own, and the requests that other nodes
/// have room for. In an add that `widens`, a request may bring two. `requests` and `capacities` may
/// list several groups.
int64_t mostNodeEntries(llvm::ArrayRef<int64_t> rows, llvm::ArrayRef<int64_t> requests,
                        llvm::ArrayRef<int64_t> capacities, int64_t perNode, bool widens);

/// The rows of each node.
Shape nodeRowsOf(llvm::ArrayRef<int64_t> rows, int64_t perNode);

} // namespace shardroute
