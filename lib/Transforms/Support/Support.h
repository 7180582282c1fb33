// What several passes share.
#pragma once

#include "shardroute/Dialect/Queries.h"
#include "shardroute/Transforms/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/MemRef/IR/MemRef.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

namespace shardroute {

/// Calls `body` on each function that the module has now, until one fails.
llvm::LogicalResult
forEachFunction(mlir::ModuleOp module,
                llvm::function_ref<llvm::LogicalResult(mlir::func::FuncOp)> body);

// Each of these reports an error that names the pass which must come first.

mlir::FailureOr<MeshOp> requireMesh(mlir::func::FuncOp function);
llvm::LogicalResult requireStaticMesh(MeshOp mesh);
llvm::LogicalResult requireStaticTypes(mlir::func::FuncOp function, llvm::StringRef earlierPass);
llvm::LogicalResult requirePerRank(mlir::func::FuncOp function);
llvm::LogicalResult requireWorkspace(mlir::func::FuncOp function);

/// Reports an error, which ends in what only they `can`, unless the signature has ranked tensors.
llvm::LogicalResult requireTensorSignature(mlir::func::FuncOp function, llvm::StringRef can);

/// Whether the type is a contiguous memref of static size that holds numbers.
bool isPlainBuffer(mlir::Type type);

mlir::func::FuncOp calleeOf(CallPerRankOp call);

/// The function that `shard.prepare` names, or null.
mlir::func::FuncOp preparerOf(mlir::func::FuncOp function);
/// Adds that function, with an empty block.
mlir::func::FuncOp addPreparer(mlir::func::FuncOp function, mlir::TypeRange arguments);

/// Calls `body` on each function that is not another's preparer or backward, until one fails.
llvm::LogicalResult forEachEntry(mlir::ModuleOp module,
                                 llvm::function_ref<llvm::LogicalResult(mlir::func::FuncOp)> body);

/// The values that an op's regions use from outside.
llvm::SetVector<mlir::Value> capturesOf(mlir::Operation *op);
/// Its operands, and those.
llvm::SmallVector<mlir::Value> inputsOf(mlir::Operation *op);
bool dividesIntegers(mlir::Operation *op);
/// The scalars that a use of a scalar can influence, also through loops and branches.
llvm::SmallVector<mlir::Value> influencedBy(mlir::OpOperand &use);

/// The rank of the tensor that has the most, or -1 if none is a tensor.
int64_t mostDimensions(mlir::TypeRange types);
/// The tensor or vector of that shape with other elements, or for a scalar just those.
mlir::Type withElements(mlir::Type type, mlir::Type element);
/// Whether the value is a constant integer or float zero, of either sign.
bool isConstantZero(mlir::Value value);

/// Replaces an op that has one result, through a cast if the value's type says more or less.
void replaceWithValue(mlir::Operation *op, mlir::Value value);

mlir::Operation *returnOf(mlir::func::FuncOp function);
/// Sets the function's type from its arguments and its `return`.
void updateFunctionType(mlir::func::FuncOp function);

/// Whether the option's value asks for f32 to be summed in f64.
mlir::FailureOr<bool> parseAccumulator(mlir::Operation *op, llvm::StringRef option);

/// Rewrites tensor constants whose elements are all equal as fills, which take no room in the code.
void expandSplatConstants(mlir::func::FuncOp function);

/// Builds an op of the dialect that has one result, with the elements of its first operand.
template <typename Op, typename... Rest>
mlir::TypedValue<mlir::RankedTensorType> build(mlir::ImplicitLocOpBuilder &builder,
                                               mlir::Value first, Rest &&...rest) {
  return withInferredTypes(Op::create(builder, first.getType(), first, std::forward<Rest>(rest)...))
      .getResult();
}

} // namespace shardroute
