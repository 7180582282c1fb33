// Building scalars and vectors of one dimension, and moving them from and to memory.
#pragma once

#include "Support/Support.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace shardroute {

/// 1 for a scalar.
int64_t countLanes(mlir::Value value);
/// A scalar is the same in every lane.
mlir::Value laneOf(mlir::ImplicitLocOpBuilder &builder, mlir::Value value, int64_t lane);
/// Repeats a scalar, and leaves a vector as it is.
mlir::Value asVector(mlir::ImplicitLocOpBuilder &builder, mlir::Value value, int64_t lanes);
mlir::Value vectorOf(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange scalars);

/// The memory of a buffer with static, positive strides, by offset from its first element.
class FlatBuffer {
public:
  FlatBuffer(mlir::ImplicitLocOpBuilder &builder, mlir::Value buffer);

  /// With a stride of 0, this gives a scalar.
  mlir::Value load(mlir::Value offset, int64_t stride, int64_t lanes) const;
  void store(mlir::Value value, mlir::Value offset, int64_t stride, int64_t lanes) const;

private:
  mlir::Value advance(mlir::Value offset, int64_t distance) const;

  mlir::ImplicitLocOpBuilder &builder;
  /// A vector of i1 is packed, but a buffer has a byte for each. So `flat` then holds i8.
  bool holdsBits;
  mlir::Value flat;
};

} // namespace shardroute
