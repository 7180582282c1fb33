// An empty shard leaves ops on tensors without elements. Upstream's patterns and verifiers refuse
// many of those, such as any slice of one, so they are removed as soon as they show.

#include "Intake/RefineShapes.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

using namespace mlir;

namespace shardroute {
namespace {

constexpr int beforeUpstream = 100;

bool isEmpty(Value value) {
  auto type = dyn_cast<RankedTensorType>(mostStatic(value).getType());
  return type && llvm::is_contained(type.getShape(), 0);
}

/// Replaces the op once the extents are known, with a tensor that is all `scalar` or undefined.
LogicalResult replaceWithUniform(PatternRewriter &rewriter, Operation *op,
                                 ArrayRef<OpFoldResult> extents, Value scalar = {}) {
  const std::optional<SmallVector<int64_t>> shape = getConstantIntValues(extents);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!shape || !countElements(*shape).ok() ||
      failed(verifyCompatibleShape(*shape, type.getShape())))
    return failure();
  Value tensor = tensor::EmptyOp::create(rewriter, op->getLoc(), *shape, type.getElementType());
  if (scalar)
    tensor = linalg::FillOp::create(rewriter, op->getLoc(), scalar, tensor).getResult(0);
  rewriter.replaceOp(op, rewriter.createOrFold<tensor::CastOp>(op->getLoc(), type, tensor));
  return success();
}

LogicalResult replaceEmpty(PatternRewriter &rewriter, Operation *op) {
  rewriter.replaceOpWithNewOp<tensor::EmptyOp>(op, op->getResult(0).getType(), ValueRange());
  return success();
}

LogicalResult dropExtract(tensor::ExtractSliceOp op, PatternRewriter &rewriter) {
  const SmallVector<OpFoldResult> sizes = keptSizes(op);
  return llvm::any_of(sizes, isZeroInteger) ? replaceWithUniform(rewriter, op, sizes) : failure();
}

LogicalResult dropInsert(tensor::InsertSliceOp op, PatternRewriter &rewriter) {
  if (llvm::none_of(op.getMixedSizes(), isZeroInteger))
    return failure();
  rewriter.replaceOp(op, op.getDest());
  return success();
}

LogicalResult dropPad(tensor::PadOp op, PatternRewriter &rewriter) {
  const auto source = cast<RankedTensorType>(mostStatic(op.getSource()).getType());
  const std::optional<SmallVector<int64_t>> low = getConstantIntValues(op.getMixedLowPad());
  const std::optional<SmallVector<int64_t>> high = getConstantIntValues(op.getMixedHighPad());
  Value filler = op.getConstantPaddingValue();
  if (!isEmpty(op.getSource()) || !source.hasStaticShape() || !low || !high || !filler)
    return failure();
  SmallVector<OpFoldResult> extents;
  for (auto [before, extent, after] : llvm::zip_equal(*low, source.getShape(), *high))
    extents.push_back(rewriter.getIndexAttr(before + extent + after));
  if (Operation *constant = filler.getDefiningOp(); constant && op->isAncestor(constant))
    rewriter.moveOpBefore(constant, op);
  return replaceWithUniform(rewriter, op, extents, filler);
}

LogicalResult dropPieces(tensor::ConcatOp op, PatternRewriter &rewriter) {
  if (op.getType().hasStaticShape() && isEmpty(op))
    return replaceEmpty(rewriter, op);
  SmallVector<Value> pieces = op.getInputs();
  llvm::erase_if(pieces, [&](Value piece) {
    return cast<ShapedType>(mostStatic(piece).getType()).getDimSize(op.getDim()) == 0;
  });
  if (pieces.size() == op.getInputs().size())
    return failure();
  if (pieces.size() > 1)
    rewriter.modifyOpInPlace(op, [&] { op->setOperands(pieces); });
  else
    rewriter.replaceOpWithNewOp<tensor::CastOp>(op, op.getType(),
                                                pieces.empty() ? op.getOperand(0) : pieces.front());
  return success();
}

LogicalResult dropExpand(tensor::ExpandShapeOp op, PatternRewriter &rewriter) {
  return isEmpty(op.getSrc()) ? replaceWithUniform(rewriter, op, op.getMixedOutputShape())
                              : failure();
}

LogicalResult dropCollapse(tensor::CollapseShapeOp op, PatternRewriter &rewriter) {
  return op.getType().hasStaticShape() && isEmpty(op) ? replaceEmpty(rewriter, op) : failure();
}

/// A structured op without iterations leaves its outputs as they are.
struct DropStructured : OpInterfaceRewritePattern<linalg::LinalgOp> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(linalg::LinalgOp op, PatternRewriter &rewriter) const override {
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isEmpty(operand.get()))
        continue;
      const AffineMap map = op.getMatchingIndexingMap(&operand);
      auto type = cast<ShapedType>(mostStatic(operand.get()).getType());
      for (auto [expr, extent] : llvm::zip_equal(map.getResults(), type.getShape())) {
        if (extent == 0 && isa<AffineDimExpr>(expr)) {
          rewriter.replaceOp(op, op.getDpsInits());
          return success();
        }
      }
    }
    return failure();
  }
};

} // namespace

void populateEmptyTensorPatterns(RewritePatternSet &patterns) {
  patterns.add(dropExtract, beforeUpstream).add(dropInsert, beforeUpstream);
  patterns.add(dropPad, beforeUpstream).add(dropPieces, beforeUpstream);
  patterns.add(dropExpand, beforeUpstream).add(dropCollapse, beforeUpstream);
  patterns.add<DropStructured>(patterns.getContext(), beforeUpstream);
}

} // namespace shardroute
