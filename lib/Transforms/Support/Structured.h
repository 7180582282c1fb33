// Questions about linalg's structured ops.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// The op that folds a term into output `number`, if that is all that the body does with the
/// output, and the order of the terms does not matter but for rounding. Otherwise null.
mlir::Operation *combinerOf(mlir::linalg::LinalgOp op, unsigned number);
/// The operand of that op which is not the output.
mlir::Value termOf(mlir::linalg::LinalgOp op, unsigned number);
/// The term with which the combiner changes nothing.
mlir::TypedAttr identityOf(mlir::Operation *combiner);

/// The combiner on other values, and without its flags, whose promises were made for another order.
mlir::Value combineLike(mlir::OpBuilder &builder, mlir::Operation *combiner, mlir::Value left,
                        mlir::Value right);

/// Within the body of an op with so many loops: the value of a function of their counters.
mlir::Value valueInBody(mlir::ImplicitLocOpBuilder &builder, size_t loops,
                        mlir::AffineExpr expression);

/// A new tensor of a static type, whose elements are undefined.
mlir::Value emptyTensor(mlir::ImplicitLocOpBuilder &builder, mlir::Type type);

/// Only the functions that `shard-outline-loops` makes have this attribute.
inline constexpr llvm::StringLiteral linkageAttr = "llvm.linkage";
inline bool isOutlined(mlir::func::FuncOp function) { return function->hasAttr(linkageAttr); }

/// Erases the ops that have no effect and whose results nothing needs.
void eraseDeadOps(mlir::func::FuncOp function);

} // namespace shardroute
