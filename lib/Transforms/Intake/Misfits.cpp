// MLIR's verifiers saw these ops with open shapes, and its folders take them for valid. So what has
// become known of their operands is checked before anything else may touch them.

#include "Intake/RefineShapes.h"
#include "Support/IndexingMaps.h"

#include "shardroute/Core/Errors.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

using namespace mlir;

namespace shardroute {
namespace {

ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(mostStatic(value).getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

bool differ(int64_t a, int64_t b) {
  return a != b && ShapedType::isStatic(a) && ShapedType::isStatic(b);
}

Status verifyCounts(const char *what, ArrayRef<OpFoldResult> counts) {
  for (OpFoldResult count : counts)
    if (const int64_t number = getConstantIntValue(count).value_or(0);
        number < 0 || number > maxElements)
      return invalidArgument("has the ", what, " ", number, ", but needs one from 0 to ",
                             maxElements);
  return {};
}

Status verifyFit(linalg::LinalgOp op) {
  Shape loops(op.getNumLoops(), ShapedType::kDynamic);
  const SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [number, map, operand] : llvm::enumerate(maps, op->getOperands())) {
    for (auto [dim, position, extent] : llvm::enumerate(map.getResults(), shapeOf(operand))) {
      auto counter = dyn_cast<AffineDimExpr>(position);
      if (!counter || ShapedType::isDynamic(extent))
        continue;
      int64_t &loop = loops[counter.getPosition()];
      if (differ(loop, extent))
        return invalidArgument("has the extent ", extent, " in dimension ", dim, " of operand ",
                               number, ", but its loop has ", loop, " steps");
      loop = extent;
    }
  }
  if (llvm::any_of(loops, [](int64_t steps) { return steps <= 0; }))
    return {};
  for (auto [number, map, operand] : llvm::enumerate(maps, op->getOperands()))
    for (auto [dim, position, extent] : llvm::enumerate(map.getResults(), shapeOf(operand)))
      if (ShapedType::isStatic(extent) && !isa<AffineDimExpr>(position))
        if (std::optional<std::string> stray = findStrayPosition(position, loops, extent))
          return invalidArgument(*stray, " in dimension ", dim, " of operand ", number,
                                 ", but that has extent ", extent);
  return {};
}

/// Positions that depend on a loop are left to `shard-verify-bounds`.
Status verifySlice(OffsetSizeAndStrideOpInterface op, Value whole) {
  const SmallVector<OpFoldResult> sizes = op.getMixedSizes();
  SHARDROUTE_TRY(verifyCounts("size", sizes));
  const std::optional<SmallVector<int64_t>> counts = getConstantIntValues(sizes);
  if (!counts || llvm::is_contained(*counts, 0))
    return {};
  const SmallVector<OpFoldResult> offsets = op.getMixedOffsets(), strides = op.getMixedStrides();
  for (auto [dim, count, extent] : llvm::enumerate(*counts, shapeOf(whole))) {
    const std::optional<int64_t> first = getConstantIntValue(offsets[dim]);
    const std::optional<int64_t> stride = getConstantIntValue(strides[dim]);
    if (!first || !stride || ShapedType::isDynamic(extent))
      continue;
    const __int128 last = *first + __int128{*stride} * (count - 1);
    if (*first < 0 || *first >= extent || last < 0 || last >= extent)
      return invalidArgument("has the offset ", *first, ", size ", count, " and stride ", *stride,
                             " in dimension ", dim, ", but that has extent ", extent);
  }
  return {};
}

Status verifyFit(tensor::ExtractSliceOp op) { return verifySlice(op, op.getSource()); }

Status verifyFit(tensor::InsertSliceOp op) {
  SHARDROUTE_TRY(verifySlice(op, op.getDest()));
  for (auto [dim, size, extent] : llvm::enumerate(keptSizes(op), shapeOf(op.getSource())))
    if (const std::optional<int64_t> wanted = getConstantIntValue(size);
        wanted && differ(*wanted, extent))
      return invalidArgument("inserts a tensor with the extent ", extent, " in dimension ", dim,
                             ", but its size there is ", *wanted);
  return {};
}

Status verifyFit(tensor::ConcatOp op) {
  Shape common(op.getRank(), ShapedType::kDynamic);
  for (auto [number, piece] : llvm::enumerate(op.getInputs())) {
    for (auto [dim, wanted, extent] : llvm::enumerate(common, shapeOf(piece))) {
      if (dim == op.getDim() || ShapedType::isDynamic(extent))
        continue;
      if (differ(wanted, extent))
        return invalidArgument("has the extent ", extent, " in dimension ", dim, " of operand ",
                               number, ", but an earlier one has ", wanted);
      wanted = extent;
    }
  }
  return {};
}

Status verifyFit(tensor::ExpandShapeOp op) {
  const SmallVector<OpFoldResult> extents = op.getMixedOutputShape();
  SHARDROUTE_TRY(verifyCounts("extent", extents));
  const std::optional<SmallVector<int64_t>> known = getConstantIntValues(extents);
  if (!known)
    return {};
  for (auto [group, extent] : llvm::zip(op.getReassociationIndices(), shapeOf(op.getSrc()))) {
    const Shape factors(known->begin() + group.front(), known->begin() + group.back() + 1);
    if (const Result<int64_t> count = countElements(factors); !count.ok() || differ(*count, extent))
      return invalidArgument("splits the extent ", extent, " into ", listToString(factors),
                             ", but their product must be that extent");
  }
  return {};
}

Status verifyFit(tensor::PadOp op) {
  SHARDROUTE_TRY(verifyCounts("amount", op.getMixedLowPad()));
  return verifyCounts("amount", op.getMixedHighPad());
}

Status verifyFit(tensor::DimOp op) {
  const int64_t dims = cast<RankedTensorType>(op.getSource().getType()).getRank();
  if (const std::optional<int64_t> dim = op.getConstantIndex(); dim && (*dim < 0 || *dim >= dims))
    return invalidArgument("asks for dimension ", *dim, ", but needs one from 0 to ", dims - 1);
  return {};
}

Status verifyFit(scf::ForOp op) {
  // Narrower counters are about to be widened.
  if (Type counter = op.getInductionVar().getType(); !counter.isIndex() && !counter.isInteger(64))
    return {};
  const std::optional<int64_t> step = getConstantIntValue(op.getStep());
  if (step && *step <= 0 && !isEqualConstantIntOrValue(op.getLowerBound(), op.getUpperBound()))
    return invalidArgument("has the step ", *step, ", but needs at least 1");
  for (Value number : op->getOperands().take_front(op.getNumControlOperands()))
    if (const int64_t known = getConstantIntValue(number).value_or(0);
        known <= -maxLoopNumber || known >= maxLoopNumber)
      return invalidArgument("has the bound or step ", known, ", but needs one between ",
                             -maxLoopNumber, " and ", maxLoopNumber);
  return {};
}

} // namespace

Status verifyFit(Operation *op) {
  return llvm::TypeSwitch<Operation *, Status>(op)
      .Case<linalg::LinalgOp, scf::ForOp, tensor::ConcatOp, tensor::DimOp, tensor::ExpandShapeOp,
            tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::PadOp>(
          [](auto typed) { return verifyFit(typed); })
      .Case<tensor::EmptyOp, tensor::GenerateOp, tensor::SplatOp>([](Operation *maker) {
        const ValueRange extents = maker->getOperands().drop_front(isa<tensor::SplatOp>(maker));
        return verifyCounts("extent", getAsOpFoldResult(extents));
      })
      .Default(Status());
}

} // namespace shardroute
