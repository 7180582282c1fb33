// Ops that are shorthand for others, so that no later pass needs a rule for them.

#include "Intake/RefineShapes.h"

#include "shardroute/Core/Errors.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

#include <cmath>

using namespace mlir;

namespace shardroute {
namespace {

LogicalResult splatToFill(tensor::SplatOp op, PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(), op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

LogicalResult generateToStructured(tensor::GenerateOp op, PatternRewriter &rewriter) {
  const RankedTensorType type = op.getType();
  if (!type.hasStaticShape())
    return failure();
  auto body = [&](OpBuilder &builder, Location loc, ValueRange) {
    IRMapping values;
    for (BlockArgument position : op.getBody().getArguments())
      values.map(position, linalg::IndexOp::create(builder, loc, position.getArgNumber()));
    Block &block = op.getBody().front();
    for (Operation &step : block.without_terminator())
      builder.clone(step, values);
    linalg::YieldOp::create(builder, loc,
                            values.lookupOrDefault(block.getTerminator()->getOperand(0)));
  };
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), type, ValueRange());
  rewriter.replaceOpWithNewOp<linalg::GenericOp>(
      op, type, ValueRange(), empty, rewriter.getMultiDimIdentityMap(type.getRank()),
      SmallVector(type.getRank(), utils::IteratorType::parallel), body);
  return success();
}

/// The tensor with each element replaced by the reduction of its whole line along `dim`.
template <typename Combiner>
Value reduceAlong(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim, double start) {
  const auto type = cast<RankedTensorType>(tensor.getType());
  Type element = type.getElementType();
  Shape kept = type.getShape().vec();
  kept.erase(kept.begin() + dim);
  Value scalar = arith::ConstantOp::create(builder, builder.getFloatAttr(element, start));
  Value empty = tensor::EmptyOp::create(builder, kept, element);
  auto body = [](OpBuilder &inside, Location loc, ValueRange pair) {
    linalg::YieldOp::create(inside, loc,
                            Combiner::create(inside, loc, pair[0], pair[1]).getResult());
  };
  auto reduced = linalg::ReduceOp::create(
      builder, tensor, linalg::FillOp::create(builder, scalar, empty).getResults(), dim, body);
  Value room = tensor::EmptyOp::create(builder, type, ValueRange());
  return linalg::BroadcastOp::create(builder, reduced.getResult(0), room, dim)->getResult(0);
}

// Upstream's decomposition starts its maximum from NaN, which no collective can finish.
LogicalResult decomposeSoftmax(linalg::SoftmaxOp op, PatternRewriter &rewriter) {
  Value input = mostStatic(op.getInput());
  const auto type = cast<ShapedType>(input.getType());
  if (!type.hasStaticShape() || !isa<FloatType>(type.getElementType()) ||
      type != mostStatic(op.getOutput()).getType())
    return failure();
  ImplicitLocOpBuilder builder(op.getLoc(), rewriter);
  const auto dim = static_cast<int64_t>(op.getDimension());
  // The sum of many shares would overflow f16.
  const Type wide = withElements(type, summingType(type.getElementType()));
  if (wide != type)
    input = arith::ExtFOp::create(builder, wide, input);
  Value largest = reduceAlong<arith::MaximumFOp>(builder, input, dim, -HUGE_VAL);
  Value powers = math::ExpOp::create(builder, arith::SubFOp::create(builder, input, largest));
  Value shares =
      arith::DivFOp::create(builder, powers, reduceAlong<arith::AddFOp>(builder, powers, dim, 0));
  if (wide != type)
    shares = arith::TruncFOp::create(builder, type, shares);
  rewriter.replaceOp(op, builder.createOrFold<tensor::CastOp>(op.getOutput().getType(), shares));
  return success();
}

/// The shortest runs of dimensions that hold as many elements in both shapes, neither of which has
/// rank 0. Keeping the runs apart keeps a cut of each of them in place.
std::array<SmallVector<ReassociationIndices>, 2> matchingRuns(ArrayRef<int64_t> from,
                                                              ArrayRef<int64_t> to) {
  const std::array shapes = {from, to};
  std::array<SmallVector<ReassociationIndices>, 2> runs;
  std::array<int64_t, 2> next = {0, 0}, elements = {1, 1};
  auto hasMore = [&](size_t side) { return next[side] < std::ssize(shapes[side]); };
  auto take = [&](size_t side) {
    elements[side] *= shapes[side][next[side]];
    runs[side].back().push_back(next[side]++);
  };
  while (hasMore(0) || hasMore(1)) {
    if (elements[0] == elements[1] && hasMore(0) && hasMore(1)) {
      for (size_t side : {0, 1}) {
        runs[side].emplace_back();
        take(side);
      }
    } else {
      take(!hasMore(0) || elements[1] < elements[0]);
    }
  }
  return runs;
}

Value reshape(PatternRewriter &rewriter, Location loc, Value tensor, RankedTensorType to) {
  const auto from = cast<RankedTensorType>(tensor.getType());
  if (to.getNumElements() == 0)
    return tensor::EmptyOp::create(rewriter, loc, to, ValueRange());
  std::array<SmallVector<ReassociationIndices>, 2> runs;
  if (from.getRank() > 0 && to.getRank() > 0)
    runs = matchingRuns(from.getShape(), to.getShape());
  if (std::ssize(runs[0]) < from.getRank())
    tensor = tensor::CollapseShapeOp::create(rewriter, loc, tensor, runs[0]);
  if (std::ssize(runs[1]) < to.getRank())
    tensor = tensor::ExpandShapeOp::create(rewriter, loc, to, tensor, runs[1]);
  return tensor;
}

/// The elements of a list that is put together from constants. Undefined ones are dynamic.
std::optional<Shape> constantList(Value list) {
  list = mostStatic(list);
  Shape numbers;
  if (DenseIntElementsAttr all; matchPattern(list, m_Constant(&all))) {
    for (const APInt &number : all)
      numbers.push_back(number.getSExtValue());
    return numbers;
  }
  if (auto empty = list.getDefiningOp<tensor::EmptyOp>(); empty && empty.getType().hasStaticShape())
    return Shape(empty.getType().getNumElements(), ShapedType::kDynamic);
  if (auto insert = list.getDefiningOp<tensor::InsertOp>()) {
    std::optional<Shape> rest = constantList(insert.getDest());
    const std::optional<int64_t> place = getConstantIntValue(insert.getIndices().front());
    const std::optional<int64_t> number = getConstantIntValue(insert.getScalar());
    if (!rest || !place || !number || *place < 0 || *place >= std::ssize(*rest))
      return std::nullopt;
    (*rest)[*place] = *number;
    return rest;
  }
  auto concat = list.getDefiningOp<tensor::ConcatOp>();
  if (!concat)
    return std::nullopt;
  for (Value input : concat.getInputs()) {
    const std::optional<Shape> piece = constantList(input);
    if (!piece)
      return std::nullopt;
    llvm::append_range(numbers, *piece);
  }
  return numbers;
}

LogicalResult decomposeReshape(tensor::ReshapeOp op, PatternRewriter &rewriter) {
  Value source = mostStatic(op.getSource());
  const auto from = cast<RankedTensorType>(source.getType());
  const std::optional<Shape> extents = constantList(op.getShape());
  if (!from.hasStaticShape() || !extents)
    return failure();
  const Shape &shape = *extents;
  const Result<int64_t> elements = countElements(shape);
  if (!elements.ok() || *elements != from.getNumElements() ||
      failed(verifyCompatibleShape(shape, op.getType().getShape())))
    return failure();
  Value reshaped =
      reshape(rewriter, op.getLoc(), source, cast<RankedTensorType>(from.clone(shape)));
  rewriter.replaceOp(op,
                     rewriter.createOrFold<tensor::CastOp>(op.getLoc(), op.getType(), reshaped));
  return success();
}

/// A reduction that keeps its dimensions, with extent 1, becomes a plain one and a reshape.
LogicalResult dropKeptDimensions(linalg::GenericOp op, PatternRewriter &rewriter) {
  for (OpOperand &init : op.getDpsInitsMutable()) {
    const auto type = dyn_cast<RankedTensorType>(init.get().getType());
    const AffineMap map = op.getMatchingIndexingMap(&init);
    if (!type || !type.hasStaticShape())
      continue;
    Shape shape;
    SmallVector<int64_t> kept;
    for (auto [dim, position, extent] : llvm::enumerate(map.getResults(), type.getShape())) {
      if (extent == 1 && position == 0)
        kept.push_back(static_cast<int64_t>(dim));
      else
        shape.push_back(extent);
    }
    if (kept.empty())
      continue;
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps[init.getOperandNumber()] = map.dropResults(kept);
    Value plain = reshape(rewriter, op.getLoc(), init.get(), type.clone(shape));
    Value result = op.getTiedOpResult(&init);
    const SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    rewriter.modifyOpInPlace(op, [&] {
      op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
      init.set(plain);
      result.setType(plain.getType());
    });
    rewriter.setInsertionPointAfter(op);
    Value restored = reshape(rewriter, op.getLoc(), result, type);
    for (OpOperand *use : uses)
      rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(restored); });
    return success();
  }
  return failure();
}

} // namespace

void populateDecompositionPatterns(RewritePatternSet &patterns) {
  patterns.add(splatToFill).add(generateToStructured).add(decomposeSoftmax).add(decomposeReshape);
  patterns.add(dropKeptDimensions);
}

LogicalResult verifyDecomposed(Operation *op) {
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return op->emitOpError() << "takes " << mostStatic(softmax.getInput()).getType() << " to "
                             << mostStatic(softmax.getOutput()).getType()
                             << ", but needs one static type of floats for both";
  auto reshape = dyn_cast<tensor::ReshapeOp>(op);
  if (!reshape)
    return success();
  const std::optional<Shape> extents = constantList(reshape.getShape());
  if (!extents || ShapedType::isDynamicShape(*extents))
    return op->emitOpError("has a shape that does not follow from the arguments' shapes, but must");
  return op->emitOpError() << "has the shape " << listToString(*extents)
                           << ", but needs one that fits " << reshape.getType()
                           << " and holds the elements of "
                           << mostStatic(reshape.getSource()).getType();
}

} // namespace shardroute
