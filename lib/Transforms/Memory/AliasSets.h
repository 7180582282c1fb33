// One-shot bufferization compares all reads of a buffer with all of its writes, at each of its
// uses. That is cubic in the layers that update one tensor, and quadratic in those that read one.
#pragma once

#include "Calls/Calls.h"

namespace shardroute {

/// See Markers.td.
inline bool onlyPassesOn(CallOp call) { return llvm::isa<calls::TakeOver, calls::Share>(*call); }

/// Inserts those, so that the analysis finds only a few uses of any buffer.
void splitAliasSets(mlir::func::FuncOp function);

/// Whether a call or a structured op may write the operand's buffer.
bool isWritten(mlir::OpOperand &use);

} // namespace shardroute
