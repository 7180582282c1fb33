// Index ops that no strategy takes, written as ones that all do.
//
// The dimensions that positions refer to are collapsed into one, which moves nothing, and each
// entry gets one position in that. A `set` first finds the last entry for each row, and then writes
// only those, so that no strategy needs to keep an order.
#pragma once

#include "Support/Number.h"

namespace shardroute {

/// This class is for a table that one rank holds, and an op on static types.
class FoldedAccess {
public:
  /// `operands` stand for the op's.
  FoldedAccess(mlir::ImplicitLocOpBuilder &builder, IndexOpInterface op, mlir::ValueRange operands)
      : builder(builder), op(op), operands(operands), entryDims(op.getEntryDims()),
        foldedDims(op.isPerElement() ? entryDims : Span{op.getDim(), std::ssize(op.getIndices())}) {
  }
  virtual ~FoldedAccess() = default;

  /// For an op per element whose index is given with only its first `dims` dimensions, since it
  /// repeats along the others. Those are then copied as rows.
  void takeRowsAfter(int64_t dims) { entryDims = foldedDims = {0, dims}; }

  /// The op's result, whose type may say less of its extents.
  mlir::Value build();

protected:
  /// The position of an entry that asks for nothing.
  static constexpr int64_t ignored = -1;

  /// A dimension's share in a folded position.
  struct Digit {
    Place place;
    /// The extents of all parts together.
    Number total;
  };

  // The extents of this rank's table, and of what it reads or writes.
  virtual llvm::SmallVector<mlir::OpFoldResult> tableExtents();
  virtual llvm::SmallVector<mlir::OpFoldResult> rowsExtents();
  /// The product of the table's along `foldedDims`.
  virtual mlir::OpFoldResult foldedExtent();

  /// `row` is a position of an index, or else the entry's own along that dimension.
  virtual Digit digitOf(mlir::ImplicitLocOpBuilder &inside, int64_t dim, Number row);
  /// Of an entry in the whole index. `dim` is of the rows.
  virtual Number wholeEntry(mlir::ImplicitLocOpBuilder & /*inside*/, int64_t /*dim*/,
                            Number local) {
    return local;
  }
  /// Gives the position back, unless another rank stands for this entry.
  virtual Number unlessRepeated(mlir::ImplicitLocOpBuilder & /*inside*/, Number position) {
    return position;
  }
  /// The same rows as these folded positions name, in a form whose route other ops may share.
  virtual Positions shareable(mlir::Value positions) { return folded(positions); }
  Positions folded(mlir::Value positions) {
    return {positions, false, builder.getI64IntegerAttr(ignored)};
  }
  /// A plain op. Without `updates`, it reads.
  virtual mlir::Value access(mlir::Value table, const Positions &positions, int64_t dim,
                             mlir::Value updates, CombinerKind combiner);

  mlir::ImplicitLocOpBuilder &builder;
  IndexOpInterface op;
  mlir::ValueRange operands;
  /// Of the rows, and of the table.
  Span entryDims, foldedDims;

private:
  mlir::Value emptyForEntries(int64_t largest);
  mlir::Value checkedSlots(int64_t number);
  mlir::Value foldPositions();
  mlir::Value keepLastEntries(mlir::Value positions);
};

/// The largest elements along `dim` and their positions: `k`, or all if there are fewer.
std::array<mlir::Value, 2> buildLargest(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                                        int64_t dim, int64_t k);

} // namespace shardroute
