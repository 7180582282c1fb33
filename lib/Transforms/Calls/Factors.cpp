#include "Calls/Factors.h"

#include "Calls/CallSelection.h"
#include "Support/Number.h"
#include "Support/Structured.h"
#include "Support/Windows.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

/// An element that is copied must be multiplied so often, in an op of so many steps.
constexpr double leastUses = 8, leastSteps = 32768;
/// The windows of a tile stay in a core's cache. A GPU wants few launches instead.
constexpr double cpuTileBytes = 512 << 10, gpuTileBytes = 128 << 20;

Value beforeWidening(Value scalar) {
  auto widening = scalar.getDefiningOp<arith::ExtFOp>();
  return widening ? widening.getIn() : scalar;
}

class FactorCopier {
public:
  FactorCopier(linalg::LinalgOp op, DLDeviceType device)
      : op(op), builder(op.getLoc(), op), maps(op.getIndexingMapsArray()),
        extents(op.getStaticLoopRanges()), tile(extents),
        element(getElementTypeOrSelf(op->getResult(0))),
        tileBytes(device == kDLCPU ? cpuTileBytes : gpuTileBytes) {}

  void run() {
    if (!maps.back().isProjectedPermutation() || stepsOver(loopsOf({}), extents) < leastSteps ||
        (!needsCopy(0) && !needsCopy(1)))
      return;
    for (unsigned factor : {0, 1})
      if (needsCopy(factor) && !isWorthCopying(factor))
        return;
    for (unsigned factor : {0, 1})
      if (hasWindows(factor) && !shrinkTile(factor))
        return;
    SmallVector<Value> operands = op->getOperands();
    tilesAreFresh =
        freshBitsOf(operands.back()) == 0 && llvm::all_of(loopsOf({}), [&](unsigned loop) {
          return tile[loop] == extents[loop] || maps.back().isFunctionOfDim(loop);
        });
    if (tilesAreFresh)
      operands.back() = emptyTensor(builder, operands.back().getType());
    op->replaceAllUsesWith(ValueRange(buildTiles(0, operands)));
    op.erase();
  }

private:
  using Loops = SmallVector<unsigned>;

  bool hasWindows(unsigned factor) const { return !maps[factor].isProjectedPermutation(); }
  bool needsCopy(unsigned factor) {
    return hasWindows(factor) || getElementTypeOrSelf(op->getOperand(factor)) != element;
  }

  /// Those that a map names, or all for a null one.
  Loops loopsOf(AffineMap map) const {
    return llvm::filter_to_vector(llvm::seq<unsigned>(extents.size()),
                                  [&](unsigned loop) { return !map || map.isFunctionOfDim(loop); });
  }

  static double stepsOver(const Loops &loops, ArrayRef<int64_t> extents) {
    double steps = 1;
    for (unsigned loop : loops)
      steps *= static_cast<double>(extents[loop]);
    return steps;
  }

  bool isWorthCopying(unsigned factor) const {
    const Loops all = loopsOf({});
    auto isShared = [&](unsigned loop) {
      return extents[loop] == 1 ||
             llvm::count_if(maps, [&](AffineMap map) { return map.isFunctionOfDim(loop); }) > 1;
    };
    return llvm::all_of(all, isShared) &&
           stepsOver(all, extents) >= leastUses * stepsOver(loopsOf(maps[factor]), extents);
  }

  /// The loops of a factor's copy, in its order. The terms of a sum come last, unless the factor's
  /// innermost dimension is the result's too, so that the copy moves long runs.
  Loops orderOf(unsigned factor) const {
    Loops loops;
    for (AffineExpr position : maps[factor].getResults())
      for (unsigned loop : loopsOf(AffineMap::get(extents.size(), 0, position)))
        if (!llvm::is_contained(loops, loop))
          loops.push_back(loop);
    if (!hasWindows(factor))
      return loops;
    const AffineMap other = maps[1 - factor], result = maps.back();
    auto isSummed = [&](unsigned loop) { return !result.isFunctionOfDim(loop); };
    const Loops innermost = loopsOf(maps[factor].getMinorSubMap(1));
    const bool sumsInnermost =
        !innermost.empty() && isSummed(*llvm::max_element(innermost, [&](unsigned a, unsigned b) {
          return extents[a] < extents[b];
        }));
    llvm::sort(loops, [&](unsigned a, unsigned b) {
      auto keyOf = [&](unsigned loop) {
        const AffineMap model = isSummed(loop) ? other : result;
        return std::tuple(
            isSummed(loop) || !other.isFunctionOfDim(loop), isSummed(loop) == sumsInnermost,
            model.getResultPosition(getAffineDimExpr(loop, model.getContext())), loop);
      };
      return keyOf(a) < keyOf(b);
    });
    return loops;
  }

  /// A loop can be tiled if each dimension that it moves along goes forward with it.
  std::optional<int64_t> strideOf(AffineExpr position, unsigned loop) const {
    if (!position.isFunctionOfDim(loop))
      return 0;
    const std::optional<LinearPosition> linear = LinearPosition::of(position, extents.size());
    return linear && linear->coefficients[loop] > 0 ? std::optional(linear->coefficients[loop])
                                                    : std::nullopt;
  }

  /// Among the loops that share a dimension of the factor with another.
  unsigned longestSlide(unsigned factor) const {
    Loops sliding;
    for (AffineExpr position : maps[factor].getResults())
      if (!isa<AffineDimExpr>(position))
        llvm::append_range(sliding, loopsOf(AffineMap::get(extents.size(), 0, position)));
    return sliding.empty()
               ? 0
               : std::ranges::max(sliding, {}, [&](unsigned loop) { return extents[loop]; });
  }

  /// Tiles the batch and the steps of the windows, outermost first. Returns whether the copy fits.
  bool shrinkTile(unsigned factor) {
    const Loops loops = loopsOf(maps[factor]);
    auto bytes = [&] {
      return stepsOver(loops, tile) * static_cast<double>(elementBytes(element));
    };
    // The library packs the filter, or adds to its gradient, anew for each tile.
    const bool stepsAreKept = maps.back().isFunctionOfDim(longestSlide(factor));
    const unsigned steps = stepsAreKept ? 2 : 1 - factor, filter = stepsAreKept ? 1 - factor : 2;
    const double mostBytes = std::max(
        tileBytes,
        2 * static_cast<double>(byteSize(cast<ShapedType>(op->getOperand(filter).getType()))));
    for (unsigned loop : orderOf(factor)) {
      auto goesForward = [&](AffineMap map) {
        return llvm::all_of(map.getResults(), [&](AffineExpr at) { return strideOf(at, loop); });
      };
      if (!maps[steps].isFunctionOfDim(loop) || !llvm::all_of(maps, goesForward))
        continue;
      // Tiles are equal, so their size divides the loop's.
      while (bytes() > mostBytes && tile[loop] > 1)
        do
          --tile[loop];
        while (extents[loop] % tile[loop] != 0);
    }
    return bytes() <= 16 * mostBytes;
  }

  Value buildTiles(unsigned loop, ValueRange operands) {
    if (loop == extents.size())
      return buildTile(operands);
    if (tile[loop] == extents[loop])
      return buildTiles(loop + 1, operands);
    auto constant = [&](int64_t n) { return arith::ConstantIndexOp::create(builder, n); };
    const SmallVector<Value> bounds =
        llvm::map_to_vector(ArrayRef<int64_t>{0, extents[loop], tile[loop]},
                            [&](int64_t n) -> Value { return constant(n); });
    auto tiles = scf::ForOp::create(builder, bounds[0], bounds[1], bounds[2], operands.back());
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(tiles.getBody());
    SmallVector<Value> parts = {operands[0], operands[1], tiles.getRegionIterArg(0)};
    for (auto [part, map] : llvm::zip_equal(parts, maps)) {
      if (!map.isFunctionOfDim(loop))
        continue;
      SmallVector<OpFoldResult> offsets, sizes;
      for (auto [position, extent] :
           llvm::zip_equal(map.getResults(), cast<ShapedType>(part.getType()).getShape())) {
        const int64_t stride = *strideOf(position, loop);
        offsets.push_back(getAsOpFoldResult(
            builder.createOrFold<arith::MulIOp>(tiles.getInductionVar(), constant(stride))));
        sizes.push_back(builder.getIndexAttr(extent - stride * (extents[loop] - tile[loop])));
      }
      part = tensor::ExtractSliceOp::create(
          builder, part, offsets, sizes,
          SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
    }
    Value sums = buildTiles(loop + 1, parts);
    if (auto slice = parts.back().getDefiningOp<tensor::ExtractSliceOp>())
      sums =
          tensor::InsertSliceOp::create(builder, sums, slice.getSource(), slice.getMixedOffsets(),
                                        slice.getMixedSizes(), slice.getMixedStrides());
    scf::YieldOp::create(builder, sums);
    return tiles.getResult(0);
  }

  Value buildTile(ValueRange operands) {
    SmallVector<Value> factors = operands.drop_back();
    SmallVector<AffineMap> plain = maps;
    for (unsigned factor : {0, 1}) {
      if (!needsCopy(factor))
        continue;
      const Loops loops = orderOf(factor);
      plain[factor] = AffineMap::getMultiDimMapWithTargets(tile.size(), loops, op.getContext());
      Value copy = tensor::EmptyOp::create(builder, plain[factor].compose(tile), element);
      factors[factor] = buildGeneric(
          builder, factors[factor], copy,
          {maps[factor].compose(inverseAndBroadcastProjectedPermutation(plain[factor])),
           builder.getMultiDimIdentityMap(loops.size())},
          [&](ImplicitLocOpBuilder &inside, ValueRange read) -> Value {
            return read[0].getType() == element ? read[0]
                                                : arith::ExtFOp::create(inside, element, read[0]);
          });
    }
    Value start = operands.back();
    if (tilesAreFresh) {
      Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(element));
      start =
          linalg::FillOp::create(builder, zero, emptyTensor(builder, start.getType())).getResult(0);
    }
    return buildGeneric(builder, factors, start, plain,
                        [](ImplicitLocOpBuilder &inside, ValueRange read) -> Value {
                          return arith::AddFOp::create(
                              inside, read[2], arith::MulFOp::create(inside, read[0], read[1]));
                        });
  }

  linalg::LinalgOp op;
  ImplicitLocOpBuilder builder;
  SmallVector<AffineMap> maps;
  SmallVector<int64_t> extents, tile;
  Type element;
  double tileBytes;
  /// Whether each tile has sums of its own, which start from zero.
  bool tilesAreFresh = false;
};

} // namespace

bool sumsProducts(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.hasDynamicShape() || op.getNumDpsInputs() != 2 ||
      op.getNumDpsInits() != 1 || !isa_and_nonnull<arith::AddFOp>(combinerOf(op, 0)))
    return false;
  auto multiply = termOf(op, 0).getDefiningOp<arith::MulFOp>();
  return multiply && (multiply.getType().isF32() || multiply.getType().isF64()) &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) &&
         std::ranges::is_permutation(llvm::map_to_vector(multiply->getOperands(), beforeWidening),
                                     llvm::to_vector_of<Value>(op.getRegionInputArgs()));
}

bool widensFactors(linalg::LinalgOp op) {
  return !llvm::all_equal(op.getBlock()->getArgumentTypes());
}

void copyFactors(linalg::LinalgOp op, DLDeviceType device) {
  if (sumsProducts(op))
    FactorCopier(op, device).run();
}

} // namespace shardroute
