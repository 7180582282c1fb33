// What the passes that make kernels share.
#pragma once

#include "Calls/Calls.h"

namespace shardroute {

inline constexpr int64_t warpThreads = 32, blockThreads = 256;

/// An empty loop over `count` threads. The builder moves into it.
mlir::scf::ParallelOp enterThreads(mlir::ImplicitLocOpBuilder &builder, int64_t count);

/// Arithmetic on numbers from 0 to a limit, in 32 bits if they fit, since a GPU takes several
/// instructions for each operation on 64.
class Counting {
public:
  Counting(mlir::ImplicitLocOpBuilder &builder, int64_t limit)
      : builder(builder), type(builder.getIntegerType(limit <= INT32_MAX ? 32 : 64)) {}

  mlir::Value constant(int64_t number) const;
  mlir::Value fromIndex(mlir::Value index) const;
  mlir::Value toIndex(mlir::Value number) const;
  /// a * b + c
  mlir::Value multiplyAdd(mlir::Value a, mlir::Value b, mlir::Value c) const;
  mlir::Value isBelow(mlir::Value number, int64_t end) const;
  /// The digits of a number below the product of the bases, the least significant first.
  llvm::SmallVector<mlir::Value> digitsOf(mlir::Value number, llvm::ArrayRef<int64_t> bases) const;

private:
  mlir::ImplicitLocOpBuilder &builder;
  mlir::Type type;
};

/// The scalar of the thread whose number differs from this one's in the bit `apart`. All threads
/// of a warp must get here together, unless they have ended.
mlir::Value swapWithinWarp(mlir::ImplicitLocOpBuilder &builder, mlir::Value scalar, int64_t apart);

/// Calls a function of the runtime on host memory that holds a 64-bit word for each scalar.
void callWithWords(mlir::ImplicitLocOpBuilder &builder, const BoundCallee &callee,
                   mlir::ValueRange scalars);

} // namespace shardroute
