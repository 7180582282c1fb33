// Copying a narrow row costs as much as computing on it. So where a tile's slots all name the
// rank's own rows, its readers take those from the table.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Marks a loop whose structured ops are too small to be worth a call each.
inline constexpr llvm::StringLiteral rowLoopAttr = "row_loop";

/// An op that reads a gather's list, and its loop over the list's first dimension.
struct ListReader {
  mlir::linalg::GenericOp op;
  unsigned loop;
};

/// Cuts the dimensions that `map` indexes by `loop`.
mlir::Value sliceAlong(mlir::ImplicitLocOpBuilder &builder, mlir::Value buffer, mlir::AffineMap map,
                       unsigned loop, mlir::Value begin, int64_t extent);

/// A gather along the first dimension of the rank's own `table`, whose first row has the slot
/// `firstSlot`.
struct OwnRows {
  /// Whether the reader reduces nothing, and reads each row by a constant place in the slots.
  bool suit(ListReader reader) const;
  /// Whether the table has the row of each of these slots.
  mlir::Value cover(mlir::ImplicitLocOpBuilder &builder, mlir::Value someSlots) const;
  /// Runs a reader on a range of its loop, one step at a time.
  void feed(mlir::ImplicitLocOpBuilder &builder, ListReader reader, mlir::Value begin,
            int64_t extent) const;

  mlir::Value table, slots, list, firstSlot;
};

} // namespace shardroute
