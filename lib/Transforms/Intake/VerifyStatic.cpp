// Follows scalars from where they are read out of tensors, or start to differ between ranks, to
// where the host would act on them.

#include "Intake/Positions.h"
#include "Support/Dependence.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_VERIFYSTATICPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// What a use would make depend on tensor contents, or nothing if that is harmless.
StringRef harmOf(OpOperand &use) {
  Operation *user = use.getOwner();
  if (canBecomeIndex(use))
    return "";
  if (isa<scf::ForOp>(user))
    return steersControl(use) ? "a loop bound" : "";
  if (isa<scf::IfOp>(user))
    return user->getParentOfType<linalg::LinalgOp>() || user->getParentOfType<tensor::GenerateOp>()
               ? ""
               : "a branch";
  if (isa<arith::SelectOp>(user))
    return isa<ShapedType>(user->getResult(0).getType()) ? "a choice between tensors" : "";
  if (isa<tensor::ExtractOp>(user) || (isa<tensor::InsertOp>(user) && use.getOperandNumber() > 0))
    return "a position";
  bool isElement = isa<tensor::FromElementsOp, tensor::InsertOp, tensor::YieldOp>(user) ||
                   (isa<tensor::SplatOp>(user) && use.getOperandNumber() == 0);
  return isa_and_nonnull<tensor::TensorDialect>(user->getDialect()) && !isElement
             ? "a size or stride"
             : "";
}

LogicalResult verifyIndependentOfData(func::FuncOp function) {
  return trace(contentsOf(function), [](OpOperand &use, Value source) -> LogicalResult {
    StringRef harm = harmOf(use);
    if (harm.empty())
      return success();
    InFlightDiagnostic error = use.getOwner()->emitOpError()
                               << "has " << harm << " that depends on tensor contents, but may "
                               << "depend only on shapes and constants";
    if (harm == "a position")
      error << "; use shard.getitem or shard.index_add";
    error.attachNote(source.getLoc()) << "the contents are read here";
    return error;
  });
}

LogicalResult verifySameScheduleOnAllRanks(func::FuncOp function) {
  const DenseMap<Operation *, Value> varying = controlThatVaries(function);
  auto check = [&](Operation *op) {
    if (!isa<CollectiveOpInterface>(op) && !op->hasTrait<trait::Routed>())
      return WalkResult::advance();
    for (Operation *outer = op->getParentOp(); outer != function; outer = outer->getParentOp()) {
      if (Value source = varying.lookup(outer)) {
        InFlightDiagnostic error = op->emitOpError()
                                   << "is under an " << outer->getName()
                                   << " that may differ between ranks, but all must issue it alike";
        error.attachNote(source.getLoc()) << "this differs between ranks";
        return WalkResult::interrupt();
      }
    }
    return WalkResult::advance();
  };
  return failure(function.walk(check).wasInterrupted());
}

struct VerifyStaticPass : impl::VerifyStaticPassBase<VerifyStaticPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), verifyIndependentOfData)) ||
        failed(forEachFunction(getOperation(), verifySameScheduleOnAllRanks)))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace shardroute
