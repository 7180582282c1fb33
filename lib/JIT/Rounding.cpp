#include "Rounding.h"

#include "shardroute/Dialect/Queries.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute::jit {
namespace {

/// None, small beside the value itself, or small only beside what the value was computed from.
enum class Error : uint8_t { None, Relative, Absolute };

/// Of the op's results, if its operands are exact.
Error errorOf(Operation *op) {
  auto holdsFloats = [](Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); };
  if (llvm::none_of(op->getResultTypes(), holdsFloats))
    return Error::None;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  auto indexes = dyn_cast<IndexOpInterface>(op);
  if (isa<CumsumOp, PoolingOpInterface>(op) ||
      (indexes && indexes.getCombiner() == CombinerKind::Sum) ||
      (structured && structured.getNumReductionLoops() > 0))
    return Error::Absolute;
  const bool rounds = isa<linalg::SoftmaxOp>(op) || isa<math::MathDialect>(op->getDialect());
  return rounds ? Error::Relative : Error::None;
}

bool onlyMoves(Operation *op) {
  return isa<tensor::TensorDialect>(op->getDialect()) ||
         isa<GetItemOp, IndexSelectOp, TakeAlongOp, RedistributeOp, linalg::BroadcastOp,
             linalg::TransposeOp>(op);
}

} // namespace

void analyzeRounding(func::FuncOp entry, Source &source) {
  DenseMap<Value, Error> errors;
  for (Operation &op : entry.front().without_terminator()) {
    Error given = Error::None, own = Error::None;
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        given = std::max(given, errors.lookup(operand));
      if (const Error error = errorOf(inner); error != Error::None)
        own = inner == &op ? std::max(own, error) : Error::Absolute;
    });
    source.sumsFloats |= own != Error::None;
    if (given != Error::None)
      own = onlyMoves(&op) ? std::max(own, given) : Error::Absolute;
    for (Value result : op.getResults())
      errors[result] = own;
  }
  for (auto [result, value] : llvm::zip(source.results, entry.front().back().getOperands()))
    result.mayCancel = errors.lookup(value) != Error::Relative;
}

} // namespace shardroute::jit
