// One-shot bufferization compares all reads of a buffer with all of its writes, at each of its
// uses. That is cubic in the layers that update one tensor, and quadratic in those that read one.
#pragma once

#include "Support/Support.h"

namespace shardroute {

// Calls that give their operand's buffer back as it is, while the analysis takes it for a new one.

/// It counts as a write, so the analysis copies the operand if anything reads that later.
inline constexpr llvm::StringLiteral takeOverCallee = "take_over";
/// For a buffer that nothing will write any more.
inline constexpr llvm::StringLiteral shareCallee = "share";

inline bool onlyPassesOn(CallOp call) {
  return call.getCallee() == takeOverCallee || call.getCallee() == shareCallee;
}

/// Inserts those, so that the analysis finds only a few uses of any buffer.
void splitAliasSets(mlir::func::FuncOp function);

/// Whether a call or a structured op may write the operand's buffer.
bool isWritten(mlir::OpOperand &use);

} // namespace shardroute
