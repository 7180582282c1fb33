// What the dialect's own files share.
#pragma once

#include "shardroute/Dialect/Queries.h"

namespace shardroute {

using Types = llvm::SmallVectorImpl<mlir::RankedTensorType>;

// Syntax.

mlir::ParseResult parseAxis(mlir::AsmParser &parser, AxisAttr &axis);
void printAxis(mlir::AsmPrinter &printer, mlir::Operation *op, AxisAttr axis);
mlir::ParseResult parseShardingAndType(mlir::AsmParser &parser, ShardingAttr &sharding,
                                       mlir::Type &type);
void printShardingAndType(mlir::AsmPrinter &printer, mlir::Operation *op, ShardingAttr sharding,
                          mlir::Type type);
mlir::ParseResult parseMeshAxes(mlir::AsmParser &parser, mlir::ArrayAttr &names,
                                mlir::DenseI64ArrayAttr &sizes);
void printMeshAxes(mlir::AsmPrinter &printer, mlir::Operation *op, mlir::ArrayAttr names,
                   mlir::DenseI64ArrayAttr sizes);
mlir::ParseResult parseCallee(mlir::AsmParser &parser, mlir::IntegerAttr &id);
void printCallee(mlir::AsmPrinter &printer, mlir::Operation *op, mlir::IntegerAttr id);
mlir::ParseResult parseWords(mlir::AsmParser &parser, mlir::IntegerAttr id,
                             mlir::DenseI64ArrayAttr &words);
void printWords(mlir::AsmPrinter &printer, mlir::Operation *op, mlir::IntegerAttr id,
                mlir::DenseI64ArrayAttr words);

// Checks, which report on `op`.

/// Requires the op's function to be written for one rank of that mesh.
llvm::LogicalResult verifyIsPerRank(mlir::Operation *op, mlir::FlatSymbolRefAttr mesh);

llvm::LogicalResult verifyDim(mlir::Operation *op, int64_t dim, mlir::RankedTensorType type);
/// Requires a size that is not negative for each of `ranks` ranks, which may be dynamic.
llvm::LogicalResult verifyTable(mlir::Operation *op, llvm::StringRef name,
                                llvm::ArrayRef<int64_t> sizes, int64_t ranks);
/// The same for a table that may list every group along the axis.
llvm::LogicalResult verifyGroupTable(mlir::Operation *op, llvm::StringRef name,
                                     llvm::ArrayRef<int64_t> sizes, const AxisInfo &axis,
                                     int64_t members);
/// Requires the extents to be equal, unless one is dynamic.
llvm::LogicalResult verifyExtent(mlir::Operation *op, const llvm::Twine &what, int64_t found,
                                 int64_t wanted);
/// Requires the types to be equal, but for dynamic extents.
llvm::LogicalResult verifyType(mlir::Operation *op, const llvm::Twine &what, mlir::Type found,
                               mlir::Type wanted);

/// For an op whose attributes another's verifier reads, since its own may not have run yet.
inline llvm::LogicalResult verifyEarly(mlir::Operation *op) {
  return op->getName().verifyInvariants(op);
}
/// Checks a table of rows, and gives this rank's entry.
mlir::FailureOr<int64_t> verifyRows(mlir::Operation *op, AxisAttr axisName,
                                    llvm::ArrayRef<int64_t> rows);
llvm::LogicalResult verifySlotsCanCount(mlir::Operation *op, mlir::RankedTensorType slots,
                                        int64_t count, llvm::StringRef what);
/// Kernels trust an order's rows, so they must come from a sort for a table of this size.
llvm::LogicalResult verifyOrderFits(mlir::Operation *op, mlir::Value order, int64_t rows);
/// Requires the addends to be rows of the table, and gives their number.
mlir::FailureOr<int64_t> verifyAddends(mlir::Operation *op, mlir::RankedTensorType table,
                                       int64_t dim, mlir::RankedTensorType addends);

mlir::RankedTensorType faultsType(mlir::MLIRContext *context);
int64_t countOf(mlir::TypedValue<mlir::RankedTensorType> tensor);

/// `type`, with `count` dimensions from `dim` on replaced by `extents`.
mlir::RankedTensorType spliceDims(mlir::RankedTensorType type, int64_t dim, int64_t count,
                                  llvm::ArrayRef<int64_t> extents);

llvm::LogicalResult inferIndexOpType(IndexOpInterface op, Types &types);
llvm::LogicalResult inferTransferType(TransferOpInterface op, Types &types);
mlir::OpFoldResult foldTransfer(TransferOpInterface op);

/// For an op of a per-rank function that names a whole tensor's sharding.
llvm::LogicalResult verifyFixedSharding(mlir::Operation *op, ShardingAttr sharding,
                                        llvm::ArrayRef<int64_t> shape);
/// The type of a part of that tensor, whose elements are those of the op's first operand.
mlir::RankedTensorType localTypeOf(mlir::Operation *op, ShardingAttr sharding,
                                   llvm::ArrayRef<int64_t> shape);

/// For an op on so many ranks, of which every `perNode` use each other's windows.
llvm::LogicalResult verifyPerNode(mlir::Operation *op, int64_t perNode, int64_t ranks);

} // namespace shardroute
