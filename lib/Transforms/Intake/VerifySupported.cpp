#include "Support/Support.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_VERIFYSUPPORTEDPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

constexpr StringLiteral elementNames =
    "i1, i8 to i64, ui8 to ui64, f8E4M3FN, f8E5M2, f16, bf16, f32, f64, or complex f32 or f64";

constexpr StringLiteral wantedStage = "must be as written or as the SPMD pipeline left it";

/// What only later passes make is internal, and so must not get into programs that users keep.
bool isOfLateStage(Operation *op) {
  return isa<CallOp, PeerRelayOp>(op) ||
         (isa_and_nonnull<ShardDialect>(op->getDialect()) && op->hasAttr("sequence"));
}

/// For a module or a function.
bool hasLateAttribute(Operation *op) {
  return llvm::any_of(op->getDiscardableAttrs(), [](NamedAttribute attribute) {
    return isa_and_nonnull<ShardDialect>(attribute.getNameDialect()) &&
           attribute.getName() != attr::perRank;
  });
}

bool isSupported(Operation *op) {
  return isa_and_nonnull<ShardDialect, arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
         isa<func::ReturnOp, linalg::LinalgOp, linalg::IndexOp, linalg::SoftmaxOp, linalg::YieldOp,
             scf::ForOp, scf::IfOp, scf::YieldOp, tensor::BitcastOp, tensor::CastOp,
             tensor::CollapseShapeOp, tensor::ConcatOp, tensor::DimOp, tensor::EmptyOp,
             tensor::ExpandShapeOp, tensor::ExtractOp, tensor::ExtractSliceOp,
             tensor::FromElementsOp, tensor::GenerateOp, tensor::InsertOp, tensor::InsertSliceOp,
             tensor::PadOp, tensor::ReshapeOp, tensor::SplatOp, tensor::YieldOp>(op);
}

/// The type of a plain tensor's elements, or else the type itself.
Type elementsOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() ? tensor.getElementType() : type;
}

LogicalResult verifyOp(Operation *op) {
  if (auto call = dyn_cast<func::CallOp>(op))
    return op->emitError() << "the call of @" << call.getCallee()
                           << " was not inlined; a function must have a body and not be recursive";
  if (isOfLateStage(op))
    return op->emitError() << "this " << op->getName() << " is of a late stage of lowering, but a "
                           << "program " << wantedStage;
  if (!isSupported(op))
    return op->emitError() << op->getName() << " is not supported; a program may use shard, arith, "
                           << "math, linalg's structured ops, scf.for, scf.if and most of tensor";
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return op->emitError() << op->getName() << " is not supported; convert and scale in two ops";
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    if (auto mode = narrowing.getRoundingmode();
        mode && *mode != arith::RoundingMode::to_nearest_even)
      return op->emitError() << "the rounding mode " << stringifyRoundingMode(*mode)
                             << " is not supported; floats round to_nearest_even";
  // Upstream takes that element for unused.
  if (auto map = dyn_cast<linalg::MapOp>(op); map && !map.getRegionOutputArgs()[0].use_empty())
    return op->emitError("the body of linalg.map reads its output, which only linalg.generic may");
  for (Type type : op->getResultTypes())
    if (!toElementType(elementsOf(type)) && !elementsOf(type).isIndex())
      return op->emitError() << "the type " << type
                             << " is not supported; values are ranked tensors "
                             << "or scalars of index, " << elementNames;
  // MLIR leaves these undefined, and folds some of them away.
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    for (OpFoldResult amount :
         llvm::concat<OpFoldResult>(pad.getMixedLowPad(), pad.getMixedHighPad()))
      if (const int64_t number = getConstantIntValue(amount).value_or(0); number < 0)
        return op->emitError() << "tensor.pad has the amount " << number
                               << ", but needs at least 0; crop with tensor.extract_slice";
  // On a device there is no host to call the runtime from.
  Operation *parent = op->getParentOp();
  while (isa<scf::ForOp, scf::IfOp>(parent))
    parent = parent->getParentOp();
  bool makesTensor = llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  if (!isa<func::FuncOp>(parent) &&
      (makesTensor || (isa_and_nonnull<ShardDialect>(op->getDialect()) && !isa<ByRankOp>(op))))
    return op->emitError() << op->getName() << " works on tensors, but the body of "
                           << parent->getName() << " may only compute scalars";
  return success();
}

LogicalResult verifyFunction(func::FuncOp function) {
  if (function.getName().contains('\0'))
    return function.emitError("the function's name has the character NUL, but no symbol may");
  for (auto [role, types] : {std::pair("argument ", function.getArgumentTypes()),
                             {"result ", function.getResultTypes()}})
    for (auto [number, type] : llvm::enumerate(types))
      if (elementsOf(type) == type || !toElementType(elementsOf(type)))
        return function.emitError() << role << number << " has type " << type
                                    << ", but must be a ranked tensor of " << elementNames;
  bool lowered = hasLateAttribute(function);
  for (unsigned number : llvm::seq(function.getNumArguments()))
    lowered |=
        function.getArgAttr(number, attr::state) || function.getArgAttr(number, attr::residual);
  for (unsigned number : llvm::seq(function.getNumResults()))
    lowered |= function.getResultAttr(number, attr::residual) != nullptr;
  if (lowered)
    return function.emitError() << "@" << function.getName()
                                << " has attributes of a late stage of "
                                << "lowering, but " << wantedStage;
  auto check = [](Operation *op) -> WalkResult { return verifyOp(op); };
  return failure(function.getBody().walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

struct VerifySupportedPass : impl::VerifySupportedPassBase<VerifySupportedPass> {
  void runOnOperation() override {
    if (hasLateAttribute(getOperation())) {
      emitError(getOperation().getLoc())
          << "the module has attributes of a late stage of lowering, but " << wantedStage;
      return signalPassFailure();
    }
    for (Operation &op : getOperation().getOps()) {
      if (!isa<MeshOp, func::FuncOp>(op)) {
        op.emitError() << op.getName() << " stands outside a function, where a program has only "
                       << "shard.mesh and func.func";
        return signalPassFailure();
      }
    }
    if (failed(forEachFunction(getOperation(), verifyFunction)))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace shardroute
