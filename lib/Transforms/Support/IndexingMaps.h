// Which elements of its operands a structured op touches.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// Says how the position leaves [0, extent), as in "reaches the position -1", if it does. The loops
/// have these numbers of steps, and none is empty.
std::optional<std::string> findStrayPosition(mlir::AffineExpr position,
                                             llvm::ArrayRef<int64_t> loops, int64_t extent);

/// Whether the operand is an output of which some elements may never be written, as beside a
/// diagonal. They are part of the result, even if the body does not read them.
bool isPartlyWritten(mlir::linalg::LinalgOp op, mlir::OpOperand &operand);

} // namespace shardroute
