// Windows overlap, so writing through them would add to an element from several steps, and from
// several ranks. Instead the loops run over the elements, and each looks back at the steps that
// read it. That is a windowed op again, whose halos carry cotangents the other way.

#include "Gradients/AdjointLoops.h"
#include "Support/Structured.h"

#include <mlir/IR/TypeUtilities.h>

#include <numeric>

using namespace mlir;

namespace shardroute::gradients {
namespace {

/// A counter of the old loops, times `divisor`, as a function of the new ones.
struct OldCounter {
  AffineExpr scaled;
  int64_t extent, divisor = 1;
};

/// The loops over a source's elements. Under a stride s, position s * q + r has a loop for each of
/// q and r, so that it looks only at the taps that can reach it.
class ElementLoops {
public:
  ElementLoops(linalg::LinalgOp op, const WindowedInput &input)
      : context(op.getContext()), oldLoops(op.getNumLoops()), extents(op.getStaticLoopRanges()) {
    for (auto [loop, extent] : llvm::enumerate(extents))
      counters.push_back({counter(loop), extent});
    ArrayRef<int64_t> whole = cast<ShapedType>(input.source.getType()).getShape();
    for (auto [dim, position, extent] :
         llvm::zip_equal(input.dims, input.positions.getResults(), whole)) {
      groups.push_back({std::ssize(shape)});
      offsets.push_back(0);
      if (dim.slides && dim.stride > 1) {
        addStrided(dim, *LinearPosition::of(position, oldLoops), extent);
        continue;
      }
      if (dim.slides) {
        counters[*dim.loop].scaled = counter(*dim.loop) * 2 - position;
        extents[*dim.loop] = extent;
      }
      positions.push_back(dim.loop ? counter(*dim.loop) : position);
      shape.push_back(extent);
    }
  }

  AffineExpr counter(size_t loop) const { return getAffineDimExpr(loop, context); }
  AffineMap mapTo(ArrayRef<AffineExpr> results) const {
    return simplifyAffineMap(AffineMap::get(extents.size(), 0, results, context));
  }
  std::pair<int64_t, int64_t> rangeOf(AffineExpr position) const {
    return LinearPosition::of(position, extents.size())->range(extents);
  }

  MLIRContext *context;
  unsigned oldLoops;
  SmallVector<int64_t> extents;
  /// After those of the old loops come ones of extent 1, for windows that have no loop within.
  SmallVector<OldCounter> counters;
  /// Where an iteration adds, in a tensor of this shape.
  SmallVector<AffineExpr> positions;
  Shape shape;
  /// How that collapses, and where the source's elements start then.
  SmallVector<ReassociationIndices> groups;
  Shape offsets;

private:
  void addStrided(const WindowedInput::Dim &dim, LinearPosition position, int64_t extent) {
    const AffineExpr quotient = counter(*dim.loop), remainder = counter(extents.size());
    const int64_t first = llvm::divideFloorSigned(-position.constant, dim.stride);
    extents[*dim.loop] = llvm::divideCeilSigned(extent - position.constant, dim.stride) - first;
    extents.push_back(dim.stride);
    counters[*dim.loop].scaled = quotient + first;
    position.coefficients[*dim.loop] = 0;
    const auto tap = llvm::max_element(position.coefficients);
    if (const size_t loop = tap - position.coefficients.begin(); *tap > 0) {
      counters[*dim.loop].scaled = quotient + first - counter(loop);
      counters[loop] = {counter(loop) * dim.stride + remainder, extents[loop], *tap};
      extents[loop] = (dim.last - dim.first) / dim.stride + 1;
    } else {
      counters.push_back({remainder, 1});
    }
    groups.back().push_back(std::ssize(shape) + 1);
    positions.append({quotient, remainder});
    shape.insert(shape.end(), {extents[*dim.loop], dim.stride});
    offsets.back() = -position.constant - first * dim.stride;
  }
};

SmallVector<OpFoldResult> asIndices(ImplicitLocOpBuilder &builder, ArrayRef<int64_t> numbers) {
  return getAsIndexOpFoldResult(builder.getContext(), numbers);
}

Value slice(ImplicitLocOpBuilder &builder, Value tensor, const Shape &offsets,
            ArrayRef<int64_t> sizes) {
  return builder.createOrFold<tensor::ExtractSliceOp>(tensor, asIndices(builder, offsets),
                                                      asIndices(builder, sizes),
                                                      asIndices(builder, Shape(sizes.size(), 1)));
}

/// Leaves gaps of zeros, so that position p goes to p times the factor.
Value spreadOut(ImplicitLocOpBuilder &builder, Value tensor, const Shape &factors) {
  const auto type = cast<RankedTensorType>(tensor.getType());
  Shape shape = type.getShape().vec();
  for (auto [extent, factor] : llvm::zip_equal(shape, factors))
    extent *= factor;
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type.clone(shape)));
  return tensor::InsertSliceOp::create(
      builder, tensor, zeros, asIndices(builder, Shape(shape.size(), 0)),
      asIndices(builder, type.getShape()), asIndices(builder, factors));
}

/// Pads a tensor so that it has all these positions, and trims what a plain loop would leave over.
std::pair<Value, AffineMap> fitTo(ImplicitLocOpBuilder &builder, const ElementLoops &loops,
                                  Value tensor, SmallVector<AffineExpr> positions, TypedAttr fill) {
  const auto type = cast<RankedTensorType>(tensor.getType());
  Shape low, high, used;
  for (auto [position, extent] : llvm::zip_equal(positions, type.getShape())) {
    const auto [least, greatest] = loops.rangeOf(position);
    low.push_back(std::max<int64_t>(-least, 0));
    high.push_back(std::max<int64_t>(greatest + 1 - extent, 0));
    position = loops.mapTo(position + low.back()).getResult(0);
    used.push_back(low.back() +
                   (isa<AffineDimExpr>(position) ? greatest + 1 : extent + high.back()));
  }
  if (total(low) + total(high) > 0) {
    Value filler = arith::ConstantOp::create(
        builder, fill ? fill : builder.getZeroAttr(type.getElementType()));
    tensor = tensor::PadOp::create(builder, Type(), tensor, asIndices(builder, low),
                                   asIndices(builder, high), filler);
  }
  return {slice(builder, tensor, Shape(used.size(), 0), used), loops.mapTo(positions)};
}

/// What the new loops read in place of an input. Steps that never ran read anything within it.
std::pair<Value, AffineMap> reread(ImplicitLocOpBuilder &builder, const ElementLoops &loops,
                                   Value input, AffineMap map) {
  auto changed = [&](unsigned loop) {
    return map.isFunctionOfDim(loop) && (loops.counters[loop].scaled != loops.counter(loop) ||
                                         loops.counters[loop].extent != loops.extents[loop]);
  };
  if (llvm::none_of(llvm::seq(loops.oldLoops), changed))
    return {input, loops.mapTo(map.getResults())};
  auto factorOf = [&](AffineExpr position) {
    const LinearPosition linear = *LinearPosition::of(position, loops.oldLoops);
    int64_t factor = 1;
    for (auto [coefficient, old] : llvm::zip(linear.coefficients, loops.counters))
      factor = std::lcm(factor, old.divisor / std::gcd(old.divisor, coefficient));
    return factor;
  };
  const auto factors = llvm::map_to_vector(map.getResults(), factorOf);
  const TracedInput traced =
      product(factors) == 1
          ? TracedInput::of(input, map)
          : TracedInput{spreadOut(builder, input, {factors.begin(), factors.end()}), map};
  SmallVector<AffineExpr> positions;
  for (auto [position, factor] : llvm::zip_equal(traced.positions.getResults(), factors)) {
    const LinearPosition linear = *LinearPosition::of(position, loops.oldLoops);
    AffineExpr &sum =
        positions.emplace_back(builder.getAffineConstantExpr(linear.constant * factor));
    for (auto [coefficient, old] : llvm::zip(linear.coefficients, loops.counters))
      sum = sum + old.scaled * (coefficient * factor / old.divisor);
  }
  return fitTo(builder, loops, traced.source, std::move(positions), traced.fill);
}

/// The term, or zero in an iteration that stands for none of the old loops.
Term ifStepRan(ImplicitLocOpBuilder &builder, const ElementLoops &loops, Term term) {
  auto constant = [&](int64_t number) -> Value {
    return arith::ConstantIndexOp::create(builder, number);
  };
  auto requireBelow = [&](Value number, int64_t limit) {
    term = zeroUnless({builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, number,
                                                      constant(limit))},
                      term);
  };
  for (const OldCounter &old : loops.counters) {
    const auto [least, greatest] = loops.rangeOf(old.scaled);
    const int64_t limit = old.extent * old.divisor;
    Value scaled = valueInBody(builder, loops.extents.size(), old.scaled);
    if (least < 0 || greatest >= limit)
      requireBelow(scaled, limit);
    if (old.divisor > 1)
      requireBelow(arith::RemUIOp::create(builder, scaled, constant(old.divisor)), 1);
  }
  return term;
}

} // namespace

bool AdjointLoops::canWriteWindows(linalg::LinalgOp op, const WindowedInput &input) {
  for (AffineMap map : op.getIndexingMapsArray())
    for (AffineExpr position : map.getResults())
      if (!LinearPosition::of(position, op.getNumLoops()))
        return false;
  return llvm::all_of_zip(input.dims, input.positions.getResults(), [&](auto dim, auto position) {
    const Shape coefficients = LinearPosition::of(position, op.getNumLoops())->coefficients;
    return dim.stride <= 1 || (*llvm::min_element(coefficients) >= 0 &&
                               op.getNumLoops() - llvm::count(coefficients, 0) <= 2);
  });
}

Value AdjointLoops::sumOverWindows(ImplicitLocOpBuilder &outside, Value term, linalg::LinalgOp op,
                                   const WindowedInput &input, Type accumulator) && {
  const ElementLoops loops(op, input);
  for (auto [tensor, map] : llvm::zip_equal(inputs, maps))
    std::tie(tensor, map) = reread(outside, loops, tensor, map);
  for (auto [loop, extent] : llvm::enumerate(loops.extents))
    read(tensor::EmptyOp::create(outside, Shape{extent}, outside.getI8Type()),
         loops.mapTo(loops.counter(loop)));
  SmallVector<linalg::IndexOp> indices;
  body->walk([&](linalg::IndexOp index) { indices.push_back(index); });
  for (linalg::IndexOp index : indices) {
    const OldCounter &old = loops.counters[index.getDim()];
    ImplicitLocOpBuilder before(index.getLoc(), index);
    Value counter =
        before.createOrFold<arith::DivUIOp>(valueInBody(before, loops.extents.size(), old.scaled),
                                            arith::ConstantIndexOp::create(before, old.divisor));
    index.replaceAllUsesWith(counter);
  }

  const auto whole = cast<RankedTensorType>(input.source.getType());
  const AffineMap map = loops.mapTo(loops.positions);
  if (product(loops.extents) > product(loops.shape))
    term = widened(term, accumulator);
  term = ifStepRan(builder, loops, {builder, term});
  Value sums = std::move(*this).sum(outside, term, map, whole.clone(loops.shape, term.getType()));
  sums = Term(outside, sums).as(whole.getElementType());
  if (std::ssize(loops.shape) > whole.getRank())
    sums = tensor::CollapseShapeOp::create(outside, sums, loops.groups);
  return slice(outside, sums, loops.offsets, whole.getShape());
}

} // namespace shardroute::gradients
