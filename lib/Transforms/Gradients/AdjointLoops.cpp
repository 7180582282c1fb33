#include "Gradients/AdjointLoops.h"

#include "Gradients/Pullback.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute::gradients {
namespace {

/// Puts `sums`, which lacks the dimensions where `map` has a constant, at those constants in a
/// tensor of zeros.
Value placeAtConstants(ImplicitLocOpBuilder &builder, Value sums, AffineMap map,
                       RankedTensorType type) {
  Shape unpadded = type.getShape().vec();
  SmallVector<OpFoldResult> low(type.getRank(), builder.getIndexAttr(0)), high = low;
  SmallVector<ReassociationIndices> groups(1);
  size_t loops = 0;
  for (auto [dim, position] : llvm::enumerate(map.getResults())) {
    if (auto constant = dyn_cast<AffineConstantExpr>(position)) {
      low[dim] = builder.getIndexAttr(constant.getValue());
      high[dim] = builder.getIndexAttr(std::exchange(unpadded[dim], 1) - 1 - constant.getValue());
    } else {
      groups.resize(++loops);
    }
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  groups.resize(loops);
  Value expanded = tensor::ExpandShapeOp::create(builder, type.clone(unpadded), sums, groups);
  if (expanded.getType() == type)
    return expanded;
  return tensor::PadOp::create(builder, type, expanded, low, high,
                               constantOf(builder, type.getElementType(), 0));
}

} // namespace

AdjointLoops::AdjointLoops(linalg::LinalgOp op) : builder(op.getLoc(), op.getContext()) {
  builder.setInsertionPointToEnd(body.get());
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
    copies.map(Value(op.getMatchingBlockArgument(operand)),
               Value(read(operand->get(), op.getMatchingIndexingMap(operand))));
  for (Operation &inner : op.getBlock()->without_terminator())
    copied.push_back(builder.clone(inner, copies));
}

Term AdjointLoops::read(Value tensor, AffineMap map) {
  for (auto [input, known, element] : llvm::zip_equal(inputs, maps, body->getArguments()))
    if (input == tensor && known == map)
      return {builder, element};
  inputs.push_back(tensor);
  maps.push_back(map);
  return {builder, body->addArgument(getElementTypeOrSelf(tensor), builder.getLoc())};
}

bool AdjointLoops::canWrite(AffineMap map) {
  llvm::SmallDenseSet<AffineExpr> seen;
  return llvm::all_of(map.getResults(), [&](AffineExpr position) {
    return isa<AffineConstantExpr>(position) ||
           (isa<AffineDimExpr>(position) && seen.insert(position).second);
  });
}

Value AdjointLoops::sum(ImplicitLocOpBuilder &outside, Value term, AffineMap map, Type type) && {
  SmallVector<AffineExpr> positions;
  Shape shape;
  for (auto [dim, position] : llvm::enumerate(map.getResults())) {
    if (isa<AffineDimExpr>(position)) {
      positions.push_back(position);
      shape.push_back(cast<ShapedType>(type).getDimSize(dim));
    }
  }
  Value sums =
      sumInto(outside, term, AffineMap::get(map.getNumDims(), 0, positions, map.getContext()),
              RankedTensorType::get(shape, term.getType()));
  if (!isa<TensorType>(type))
    return tensor::ExtractOp::create(outside, sums, ValueRange());
  return sums.getType() == type
             ? sums
             : placeAtConstants(outside, sums, map, cast<RankedTensorType>(type));
}

Value AdjointLoops::largest(ImplicitLocOpBuilder &outside, Value term, AffineMap map,
                            Type type) && {
  takesLargest = true;
  return std::move(*this).sum(outside, term, map, type);
}

Value AdjointLoops::sumInto(ImplicitLocOpBuilder &outside, Value term, AffineMap map,
                            RankedTensorType type) {
  const bool reduces = !map.isPermutation();
  if (auto element = dyn_cast<BlockArgument>(term);
      element && !reduces && maps[element.getArgNumber()] == map &&
      inputs[element.getArgNumber()].getType() == type)
    return inputs[element.getArgNumber()];

  if (reduces)
    term = widened(term, summingType(term.getType()));
  const RankedTensorType wide = type.clone(term.getType());
  Value accumulator = body->addArgument(term.getType(), builder.getLoc());
  if (reduces && takesLargest)
    term = arith::MaxSIOp::create(builder, accumulator, term);
  else if (reduces && holdsFloats(term))
    term = arith::AddFOp::create(builder, accumulator, term);
  else if (reduces)
    term = arith::AddIOp::create(builder, accumulator, term);
  linalg::YieldOp::create(builder, term);
  eraseUnused(opsFrom(*body));
  dropUnusedInputs(map);
  maps.push_back(map);

  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(map.getNumDims()))
    iterators.push_back(map.isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                                  : utils::IteratorType::reduction);
  Value init = reduces ? constantOf(outside, wide, 0)
                       : tensor::EmptyOp::create(outside, wide, ValueRange()).getResult();
  auto generic = linalg::GenericOp::create(outside, TypeRange(wide), inputs, init, maps, iterators);
  generic.getRegion().push_back(body.release());
  return Term(outside, generic.getResult(0)).as(type.getElementType());
}

/// Widening the factors instead of their product keeps a contraction in the form of one.
Value AdjointLoops::widened(Value term, Type wide) {
  if (auto narrowed = term.getDefiningOp<arith::TruncFOp>();
      narrowed && narrowed.getIn().getType() == wide)
    return narrowed.getIn();
  if (auto negation = term.getDefiningOp<arith::NegFOp>(); negation && wide != term.getType())
    return -Term(builder, widened(negation.getOperand(), wide));
  if (auto product = term.getDefiningOp<arith::MulFOp>(); product && wide != term.getType())
    return Term(builder, product.getLhs()).as(wide) * Term(builder, product.getRhs()).as(wide);
  return Term(builder, term).as(wide);
}

/// One that is not read stays if nothing else gives the extent of one of its loops.
void AdjointLoops::dropUnusedInputs(AffineMap outputMap) {
  llvm::SmallDenseSet<AffineExpr> sized(llvm::from_range, outputMap.getResults());
  for (auto [map, element] : llvm::zip(maps, body->getArguments()))
    if (!element.use_empty())
      sized.insert_range(map.getResults());
  for (unsigned number : llvm::reverse(llvm::seq<unsigned>(inputs.size()))) {
    bool needed = !body->getArgument(number).use_empty();
    for (AffineExpr position : maps[number].getResults())
      needed |= isa<AffineDimExpr>(position) && sized.insert(position).second;
    if (needed)
      continue;
    body->eraseArgument(number);
    inputs.erase(inputs.begin() + number);
    maps.erase(maps.begin() + number);
  }
}

} // namespace shardroute::gradients
