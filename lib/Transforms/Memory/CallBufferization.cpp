#include "Calls/Halves.h"
#include "Memory/AliasSets.h"

#include <mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h>

using namespace mlir;
using namespace mlir::bufferization;

namespace shardroute {
namespace {

/// No exchange comes between two halves, and the first has been bufferized already.
CallOp firstHalfOf(Operation *second) {
  Operation *op = second;
  while (op && !isFirstHalf(op))
    op = op->getPrevNode();
  return cast_if_present<CallOp>(op);
}

struct CallModel : BufferizableOpInterface::ExternalModel<CallModel, CallOp> {
  /// The result that stands for an operand after the call, or null if the call only reads it.
  static Value updateOf(Operation *op, OpOperand &operand) {
    ArrayRef<int64_t> writes = cast<CallOp>(op).getWrites();
    const auto *found = llvm::find(writes, operand.getOperandNumber());
    return found == writes.end() ? Value() : op->getResult(found - writes.begin());
  }

  bool bufferizesToMemoryRead(Operation *, OpOperand &, const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *op, OpOperand &operand, const AnalysisState &) const {
    return updateOf(op, operand) && !isa<calls::Share>(op);
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (Value result = updateOf(op, operand); result && !onlyPassesOn(cast<CallOp>(op)))
      return {{result, BufferRelation::Equivalent}};
    return {};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *op, Value result,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &pending) const {
    const int64_t written = cast<CallOp>(op).getWrites()[cast<OpResult>(result).getResultNumber()];
    return bufferization::getBufferType(op->getOperand(written), options, state, pending);
  }

  /// The runtime takes contiguous memory, so strided views pass through copies.
  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options, BufferizationState &state) const {
    auto call = cast<CallOp>(op);
    SmallVector<Value> views, contiguous, results;
    // An exchange that is under way keeps the copies that it has begun with.
    CallOp begun = isSecondHalf(op) ? firstHalfOf(op) : nullptr;
    for (Value operand : call.getBuffers()) {
      FailureOr<Value> view = getBuffer(rewriter, operand, options, state);
      if (failed(view))
        return failure();
      if (onlyPassesOn(call)) {
        replaceOpWithBufferizedValues(rewriter, op, *view);
        return success();
      }
      views.push_back(*view);
      contiguous.push_back(begun ? begun.getBuffers()[contiguous.size()] : *view);
      if (auto type = cast<MemRefType>(view->getType()); !begun && !type.getLayout().isIdentity()) {
        contiguous.back() = memref::AllocOp::create(
            rewriter, op->getLoc(), MemRefType::get(type.getShape(), type.getElementType()));
        memref::CopyOp::create(rewriter, op->getLoc(), *view, contiguous.back());
      }
    }
    CallOp::create(rewriter, op->getLoc(), TypeRange(), call.getId(), contiguous, call.getWords(),
                   call.getTables(), call.getGroup());
    for (int64_t written : call.getWrites()) {
      if (contiguous[written] != views[written] && !isFirstHalf(op))
        memref::CopyOp::create(rewriter, op->getLoc(), contiguous[written], views[written]);
      results.push_back(views[written]);
    }
    replaceOpWithBufferizedValues(rewriter, op, results);
    return success();
  }
};

} // namespace

void registerCallBufferization(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, ShardDialect *) { CallOp::attachInterface<CallModel>(*context); });
}

} // namespace shardroute
