// The ways in which rows can travel between the ranks that own them and those that ask for them.
#pragma once

#include "Routing/CostModel.h"
#include "Routing/Invariance.h"

namespace shardroute {

/// What holds for all index ops of a function.
struct Setting {
  const CostModel *backend;
  bool widenF32;
  /// Zero if buckets are never to overflow.
  double capacityFactor;
  /// Every so many ranks of the world are a node.
  int64_t ranksPerNode;

  /// Likewise for the members of each group along the axes.
  int64_t membersPerNode(mlir::Operation *op, AxisAttr axis) const;
};

/// A read or a write of rows, as one rank sees it.
struct Access {
  /// For a local op, whose indexed extent must be static.
  Access(IndexOpInterface op, const Setting &setting);
  /// The gather or add of a row for each entry, in case rows are to travel.
  Access(PoolingOpInterface op, const Setting &setting);

  /// i32, unless that cannot count so many.
  mlir::RankedTensorType slotsFor(int64_t count) const;
  /// For slots among one owner's rows, or among the requests of all ranks.
  mlir::RankedTensorType slotsType() const;
  int64_t ranks() const { return std::ssize(rows); }
  /// The positions that each rank asks for, also of a replicated index.
  Shape positions() const;
  /// The requests in each of a rank's buckets, if it has one for each of so many equal parts of the
  /// group.
  Shape capacities(int64_t parts) const;
  /// Every so many members of the group lie on one node. CPUs that share no memory count as one.
  int64_t perNode() const;

  /// Whether f32 is summed in f64, and whether the sums are in any wider type.
  bool widenF32() const;
  bool widens() const;

  Setting setting;
  mlir::TypedValue<mlir::RankedTensorType> table, index;
  /// The rows to write, and how they combine with the table's. A gather has neither.
  mlir::Value updates;
  std::optional<CombinerKind> combiner;
  /// Whether rows are summed, into the table or into a bag.
  bool sums;
  int64_t dim;
  bool wrap;
  mlir::IntegerAttr ignore;
  /// Null if the table is local.
  AxisAttr axis;
  /// The rows that each rank owns.
  Shape rows;
  /// The positions that each rank asks for. Empty if all ranks hold the same index.
  Shape requests;
  /// The elements of a row on the rank that has the widest, as far as that is known.
  double rowElements = 1;
  /// Whether a hash has dealt the rows to their owners.
  bool isHashed = false;
  /// Whether the index is known when the plan is prepared, and whether the rows that travel are.
  bool invariantIndex = false, invariantSource = false;
};

/// The sizes of an access on its busiest rank, for estimates.
struct Load {
  explicit Load(const Access &access);

  double ranks, peers;
  double ownRows, allRows, positions;
  double rowBytes, slotBytes;
};

struct Strategy {
  const char *name;
  /// Why it does not apply, or null if it does.
  const char *(*obstacle)(const Access &);
  /// What all ops with the same index and layout share, and what each adds to that.
  Cost (*routeCost)(const Access &);
  Cost (*opCost)(const Access &);
  /// These build the op's result. They route the index alike, so that the route can be shared.
  mlir::Value (*emitRead)(mlir::ImplicitLocOpBuilder &, const Access &);
  mlir::Value (*emitWrite)(mlir::ImplicitLocOpBuilder &, const Access &);
};

/// Of two that cost the same, the earlier is better.
llvm::ArrayRef<const Strategy *> strategies();

extern const Strategy directStrategy, plannedStrategy, bucketedStrategy, paddedStrategy,
    allGatherStrategy;

/// What `direct` does on the CPUs of one node, and on GPUs or across nodes.
extern const Strategy inPlaceDirect, twoLevelDirect;
bool readsInPlace(const Access &access);

/// The cost, with the share of the network that it has if every rank exchanges with every other.
Cost flat(const Access &access, Cost cost);

/// The obstacle to strategies that keep a table of each rank's positions.
const char *requireStaticIndex(const Access &access);

/// For `direct`: whether the rows may lie where peers cannot read them.
bool isStaged(const Access &access);

/// Builds an op that needs only this rank's own rows.
mlir::Value emitLocal(mlir::ImplicitLocOpBuilder &builder, const Access &access);

/// The slots of the index among the rows of the whole table, with their faults reported.
mlir::Value emitWholeSlots(mlir::ImplicitLocOpBuilder &builder, const Access &access);
/// What finding them costs.
Cost wholeSlotsCost(const Access &access);

/// Reports the route's faults as those of the op.
void emitCheck(mlir::ImplicitLocOpBuilder &builder, const Access &access, mlir::Value faults);

/// Adds `addends` to the rows of this rank that `slots` name.
mlir::Value emitSum(mlir::ImplicitLocOpBuilder &builder, const Access &access, mlir::Value slots,
                    mlir::Value addends);

/// The distinct remote rows that the busiest rank can be expected to ask for.
double expectedRequests(const Access &access);
/// The cost of a fetch or a push that moves only those, without its memory.
Cost exactFlowCost(const Access &access);

} // namespace shardroute
