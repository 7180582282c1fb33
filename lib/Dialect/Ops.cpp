// The generated definitions of the ops, apart, because they are slow to compile.

#include "Support.h"

#include <mlir/IR/Builders.h>

namespace shardroute {
namespace {

/// One type that stands for an operand and for the result that updates it.
mlir::ParseResult parseUpdatedType(mlir::AsmParser &parser, mlir::Type &operand,
                                   mlir::Type &result) {
  mlir::ParseResult parsed = parser.parseType(operand);
  result = operand;
  return parsed;
}

void printUpdatedType(mlir::AsmPrinter &printer, mlir::Operation *, mlir::Type operand,
                      mlir::Type) {
  printer << operand;
}

/// A type for each further index, each after a comma.
mlir::ParseResult parseMoreTypes(mlir::OpAsmParser &parser,
                                 llvm::ArrayRef<mlir::OpAsmParser::UnresolvedOperand> more,
                                 llvm::SmallVectorImpl<mlir::Type> &types) {
  while (types.size() < more.size())
    if (parser.parseComma() || parser.parseType(types.emplace_back()))
      return mlir::failure();
  return mlir::success();
}

void printMoreTypes(mlir::AsmPrinter &printer, mlir::Operation *, mlir::ValueRange,
                    mlir::TypeRange types) {
  for (mlir::Type type : types)
    printer << ", " << type;
}

} // namespace
} // namespace shardroute

#include "shardroute/Dialect/Enums.cpp.inc"
#include "shardroute/Dialect/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "shardroute/Dialect/Ops.cpp.inc"
