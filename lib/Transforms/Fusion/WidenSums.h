// Sums of floats, in one form and in a type that is wide enough.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// The ops that lead from a float output's running value to its next one, if each only adds to it
/// or subtracts from it, and nothing else reads it on the way. Otherwise none.
llvm::SmallVector<mlir::Operation *> stepsOfSum(mlir::linalg::LinalgOp op, unsigned number);

/// Makes each sum of the op one `addf` of a term, however it was written. Replaces an op that sums
/// f16 or bf16 with one that multiplies and sums in f32, whose results are then narrowed. Sums f32
/// in f64, if asked. Gives the op that sums now.
mlir::linalg::LinalgOp widenSums(mlir::linalg::LinalgOp op, bool widenF32);

/// For a program as it was written. Makes a sum that skips terms a plain one, and gives a sum the
/// exact products of halves that an earlier op would round.
void exposeSums(mlir::linalg::LinalgOp op);

} // namespace shardroute
