// Index ops that are shorthand for others.

#include "Intake/RefineShapes.h"
#include "Support/FoldedAccess.h"

using namespace mlir;

namespace shardroute {
namespace {

bool isStatic(Operation *op) {
  auto hasStaticShape = [](Type type) { return cast<ShapedType>(type).hasStaticShape(); };
  return llvm::all_of(op->getOperandTypes(), hasStaticShape) &&
         llvm::all_of(op->getResultTypes(), hasStaticShape);
}

/// On whole tensors, partitioning comes first. It needs to see the dimensions apart.
bool isLocalAndStatic(Operation *op) {
  return perRankMesh(op->getParentOfType<func::FuncOp>()) && isStatic(op);
}

/// The op that makes the index, if it only repeats its input.
linalg::LinalgOp broadcastOf(Value index) {
  auto op = index.getDefiningOp<linalg::LinalgOp>();
  const bool repeats =
      op && op.getNumDpsInputs() == 1 && op.getNumDpsInits() == 1 &&
      op.getIndexingMapsArray().back().isIdentity() &&
      op.getBlock()->getTerminator()->getOperand(0) == op.getBlock()->getArgument(0);
  return repeats ? op : nullptr;
}

/// The tensor that the index repeats along every other dimension than `dim`, or null.
Value broadcastLine(Value index, int64_t dim) {
  linalg::LinalgOp op = broadcastOf(index);
  if (!op)
    return {};
  Value line = op.getDpsInputs().front();
  const auto type = dyn_cast<RankedTensorType>(line.getType());
  const ArrayRef<AffineExpr> read = op.getIndexingMapsArray().front().getResults();
  const bool isLine =
      type && type.hasStaticShape() &&
      type.getNumElements() == cast<ShapedType>(index.getType()).getDimSize(dim) &&
      llvm::count(read, getAffineDimExpr(dim, op.getContext())) == 1 &&
      llvm::count(read, getAffineConstantExpr(0, op.getContext())) + 1 == std::ssize(read);
  return isLine ? line : Value();
}

LogicalResult accessWholeRows(IndexOpInterface op, PatternRewriter &rewriter) {
  if (!op.isPerElement() || !isStatic(op) || op.getIndex().getType().getNumElements() == 0)
    return failure();
  Value table = op.getTable(), line = broadcastLine(op.getIndex(), op.getDim());
  Shape shape = op.getTable().getType().getShape().vec();
  shape[op.getDim()] = op.getIndex().getType().getDimSize(op.getDim());
  if (!line || op.getIndex().getType().getShape() != ArrayRef(shape))
    return failure();
  if (const int64_t dims = cast<ShapedType>(line.getType()).getRank(); dims > 1)
    line = tensor::CollapseShapeOp::create(
        rewriter, op.getLoc(), line,
        ArrayRef<ReassociationIndices>{llvm::to_vector<2>(llvm::seq(dims))});
  Type type = op->getResult(0).getType();
  if (Value updates = op.getUpdates())
    rewriter.replaceOpWithNewOp<IndexPutOp>(op, type, *op.getCombiner(), table, line, ValueRange(),
                                            updates, op.getDim(), op.getWrap(), op.getIgnoreAttr());
  else if (op.getWrap())
    rewriter.replaceOpWithNewOp<GetItemOp>(op, type, table, line, ValueRange(), op.getDim(),
                                           op.getIgnoreAttr());
  else
    rewriter.replaceOpWithNewOp<IndexSelectOp>(op, type, table, line, op.getDim(),
                                               op.getIgnoreAttr());
  return success();
}

/// A lookup in each table of a batch has an index that repeats along the last dimensions.
Value buildFolded(ImplicitLocOpBuilder &builder, IndexOpInterface op) {
  SmallVector<Value> operands = op->getOperands();
  FoldedAccess access(builder, op, operands);
  linalg::LinalgOp repeat = op.isPerElement() ? broadcastOf(op.getIndex()) : nullptr;
  if (!repeat)
    return access.build();
  const RankedTensorType index = op.getIndex().getType(), table = op.getTable().getType();
  const AffineMap read = repeat.getIndexingMapsArray().front();
  int64_t dims = index.getRank();
  while (dims - 1 > op.getDim() && !read.isFunctionOfDim(dims - 1) &&
         index.getDimSize(dims - 1) == table.getDimSize(dims - 1))
    --dims;
  if (dims < index.getRank()) {
    operands[1] = buildGeneric(
        builder, repeat.getDpsInputs(),
        tensor::EmptyOp::create(builder, index.getShape().take_front(dims), index.getElementType()),
        {AffineMap::get(dims, 0, read.getResults(), op.getContext()),
         builder.getMultiDimIdentityMap(dims)},
        [](ImplicitLocOpBuilder &, ValueRange elements) { return elements.front(); });
    access.takeRowsAfter(dims);
  }
  return access.build();
}

class DecomposeIndexOp : public OpInterfaceRewritePattern<ShapedOpInterface> {
public:
  // It comes after the pattern that checks an op against its refined operands.
  DecomposeIndexOp(MLIRContext *context, const bool &contradiction)
      : OpInterfaceRewritePattern(context, /*benefit=*/0), contradiction(contradiction) {}

  LogicalResult matchAndRewrite(ShapedOpInterface op, PatternRewriter &rewriter) const override {
    auto indexes = dyn_cast<IndexOpInterface>(*op);
    auto topK = dyn_cast<TopKOp>(*op);
    if (contradiction || (!topK && (!indexes || indexes.isPlain())))
      return failure();
    if (indexes && succeeded(accessWholeRows(indexes, rewriter)))
      return success();
    if (!isLocalAndStatic(op))
      return failure();
    ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
    if (topK)
      rewriter.replaceOp(op, buildLargest(builder, topK.getInput(), topK.getDim(), topK.getK()));
    else
      rewriter.replaceOp(op, buildFolded(builder, indexes));
    return success();
  }

private:
  const bool &contradiction;
};

} // namespace

void populateIndexDecompositionPatterns(RewritePatternSet &patterns, const bool &contradiction) {
  patterns.add<DecomposeIndexOp>(patterns.getContext(), contradiction);
}

} // namespace shardroute
