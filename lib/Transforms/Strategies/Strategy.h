// The ways in which rows can travel between the ranks that own them and those that ask for them.
#pragma once

#include "Support.h"

namespace shardroute {

/// A gather or an add, as one rank sees it.
struct Access {
  /// For a local op, whose indexed extent must be static.
  Access(IndexOpInterface op, bool widenF32);

  /// The type of slots: i32 unless there are too many rows or requests for it.
  mlir::RankedTensorType slotsType() const;
  /// The bytes of one row, or of its static part.
  int64_t rowBytes() const;
  int64_t ranks() const { return std::ssize(rows); }

  mlir::TypedValue<mlir::RankedTensorType> table, index;
  /// Null for a gather.
  mlir::Value addends;
  int64_t dim;
  bool wrap;
  mlir::IntegerAttr ignore;
  bool widenF32;
  /// Null if the table is local.
  AxisAttr axis;
  /// The rows that each rank owns.
  Shape rows;
  /// The positions that each rank asks for. Empty if all ranks hold the same index.
  Shape requests;
};

struct Strategy {
  const char *name;
  /// The most bytes that reach one rank from the others.
  double (*bytesReceived)(const Access &);
  /// These build the op's result. They route the index alike, so that the route can be shared.
  mlir::Value (*emitGather)(mlir::ImplicitLocOpBuilder &, const Access &);
  mlir::Value (*emitAdd)(mlir::ImplicitLocOpBuilder &, const Access &);
};

llvm::ArrayRef<Strategy> strategies();

extern const Strategy paddedStrategy;

/// Builds an op that needs only this rank's own rows.
mlir::Value emitLocal(mlir::ImplicitLocOpBuilder &builder, const Access &access);

/// Reports the route's faults as those of the op.
void emitCheck(mlir::ImplicitLocOpBuilder &builder, const Access &access, mlir::Value faults);

/// Adds `addends` to the rows of this rank that `slots` name.
mlir::Value emitSum(mlir::ImplicitLocOpBuilder &builder, const Access &access, mlir::Value slots,
                    mlir::Value addends);

} // namespace shardroute
