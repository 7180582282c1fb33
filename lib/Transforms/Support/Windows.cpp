#include "Support/Windows.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

/// A slice with constant numbers that drops no dimension, or null.
tensor::ExtractSliceOp plainSlice(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && slice->getNumOperands() == 1 &&
                 slice.getSourceType().getRank() == slice.getType().getRank() &&
                 llvm::all_of(slice.getStaticStrides(), [](int64_t step) { return step > 0; })
             ? slice
             : nullptr;
}

/// Whether the input is one of several overlapping slices that the op reads, as a stencil does.
bool isShiftedCopy(linalg::LinalgOp op, OpOperand &input, const TracedInput &traced) {
  ArrayRef<int64_t> whole = cast<ShapedType>(traced.source.getType()).getShape();
  auto coversMost = [](int64_t part, int64_t all) { return 2 * part > all; };
  auto sharesSource = [&](OpOperand *other) {
    return other != &input &&
           TracedInput::of(other->get(), op.getMatchingIndexingMap(other)).source == traced.source;
  };
  return plainSlice(input.get()) &&
         (traced.fill || (llvm::all_of_zip(op.getShape(&input), whole, coversMost) &&
                          llvm::any_of(op.getDpsInputOperands(), sharesSource)));
}

/// The loop that moves the window, while the others move within it. That is a parallel loop, unless
/// another is longer and spans the dimension better, as in the gradient of a filter.
std::optional<unsigned> slidingLoop(linalg::LinalgOp op, const LinearPosition &position,
                                    int64_t extent) {
  const SmallVector<int64_t> steps = op.getStaticLoopRanges();
  const SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  std::array<std::optional<unsigned>, 2> longest;
  auto span = [&](unsigned loop) { return position.coefficients[loop] * steps[loop]; };
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    std::optional<unsigned> &best = longest[kinds[loop] == utils::IteratorType::reduction];
    if (position.coefficients[loop] > 0 && (!best || span(loop) > span(*best)))
      best = loop;
  }
  const auto [parallel, reducing] = longest;
  if (!parallel || !reducing)
    return parallel ? parallel : reducing;
  const bool spansBetter = span(*reducing) > span(*parallel) &&
                           std::abs(span(*reducing) - extent) < std::abs(span(*parallel) - extent);
  return spansBetter && isa<linalg::GenericOp>(op) ? reducing : parallel;
}

std::optional<WindowedInput::Dim> dimOf(linalg::LinalgOp op, AffineExpr expr, int64_t extent) {
  std::optional<LinearPosition> position = LinearPosition::of(expr, op.getNumLoops());
  if (!position)
    return std::nullopt;
  const SmallVector<int64_t> steps = op.getStaticLoopRanges();
  const std::optional<unsigned> loop = slidingLoop(op, *position, extent);
  const int64_t stride = loop ? std::exchange(position->coefficients[*loop], 0) : 0;
  const auto [first, last] = position->range(steps);
  if (!loop && (!isa<AffineConstantExpr>(expr) || first < 0 || last >= extent))
    return std::nullopt;
  return WindowedInput::Dim{loop, stride, first, last,
                            loop && (!isa<AffineDimExpr>(expr) || steps[*loop] != extent)};
}

} // namespace

std::optional<LinearPosition> LinearPosition::of(AffineExpr position, unsigned loops) {
  bool linear = true;
  position.walk([&](AffineExpr part) {
    linear &= isa<AffineDimExpr, AffineConstantExpr>(part) ||
              llvm::is_contained({AffineExprKind::Add, AffineExprKind::Mul}, part.getKind());
  });
  if (!linear)
    return std::nullopt;
  const auto map = AffineMap::get(loops, 0, position);
  Shape counters(loops, 0);
  LinearPosition found{map.compose(counters).front()};
  for (int64_t &counter : counters) {
    counter = 1;
    found.coefficients.push_back(map.compose(counters).front() - found.constant);
    counter = 0;
  }
  return found;
}

std::pair<int64_t, int64_t> LinearPosition::range(ArrayRef<int64_t> extents) const {
  int64_t least = constant, greatest = constant;
  for (auto [coefficient, extent] : llvm::zip_equal(coefficients, extents))
    (coefficient < 0 ? least : greatest) += coefficient * (extent - 1);
  return {least, greatest};
}

TracedInput TracedInput::of(Value input, AffineMap map) {
  SmallVector<AffineExpr> positions(map.getResults());
  while (tensor::ExtractSliceOp slice = plainSlice(input)) {
    for (auto [position, offset, stride] :
         llvm::zip_equal(positions, slice.getStaticOffsets(), slice.getStaticStrides()))
      position = position * stride + offset;
    input = slice.getSource();
  }
  TypedAttr fill;
  auto pad = input.getDefiningOp<tensor::PadOp>();
  if (Value filler = pad ? pad.getConstantPaddingValue() : Value();
      filler && pad->getNumOperands() == 1 && matchPattern(filler, m_Constant(&fill))) {
    for (auto [position, low] : llvm::zip_equal(positions, pad.getStaticLow()))
      position = position - low;
    input = pad.getSource();
  }
  return {input,
          simplifyAffineMap(AffineMap::get(map.getNumDims(), 0, positions, map.getContext())),
          fill};
}

std::optional<WindowedInput> WindowedInput::of(linalg::LinalgOp op, OpOperand &input) {
  const AffineMap map = op.getMatchingIndexingMap(&input);
  const bool hasSums = llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>);
  if ((!hasSums && !plainSlice(input.get())) || op.isDpsInit(&input) ||
      !op.payloadUsesValueFromOperand(&input) || llvm::is_contained(op.getStaticLoopRanges(), 0))
    return std::nullopt;
  WindowedInput found{TracedInput::of(input.get(), map)};
  const auto type = cast<RankedTensorType>(found.source.getType());
  if (type.getNumElements() == 0 || type.getElementType().isIndex() ||
      (!hasSums && !isShiftedCopy(op, input, found)))
    return std::nullopt;
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    if (llvm::count_if(found.positions.getResults(),
                       [&](AffineExpr expr) { return expr.isFunctionOfDim(loop); }) > 1)
      return std::nullopt;
  for (auto [expr, extent] : llvm::zip_equal(found.positions.getResults(), type.getShape())) {
    const std::optional<Dim> dim = dimOf(op, expr, extent);
    if (!dim)
      return std::nullopt;
    found.dims.push_back(*dim);
  }
  return found;
}

} // namespace shardroute
