#include "Fusion/Pointwise.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Enough for a sum over a 3 x 3 matrix.
constexpr int64_t maxPasses = 9;

AffineMap resultMapOf(linalg::LinalgOp op) {
  return op.getMatchingIndexingMap(op.getDpsInitOperand(0));
}

/// The loops' extents, with 1 for those that run over the result.
SmallVector<int64_t> passShapeOf(linalg::LinalgOp op) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  for (AffineExpr dim : resultMapOf(op).getResults())
    extents[cast<AffineDimExpr>(dim).getPosition()] = 1;
  return extents;
}

SmallVector<AffineExpr> positionsOf(tensor::ExtractSliceOp slice) {
  SmallVector<AffineExpr> positions;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  unsigned next = 0;
  for (auto [dim, offset, stride] :
       llvm::enumerate(slice.getStaticOffsets(), slice.getStaticStrides()))
    positions.push_back(dropped[dim]
                            ? getAffineConstantExpr(offset, slice.getContext())
                            : getAffineDimExpr(next++, slice.getContext()) * stride + offset);
  return positions;
}

SmallVector<AffineExpr> positionsOf(tensor::ExpandShapeOp expand) {
  return llvm::map_to_vector(expand.getReassociationIndices(), [&](ArrayRef<int64_t> group) {
    AffineExpr position = getAffineConstantExpr(0, expand.getContext());
    for (int64_t dim : group)
      if (int64_t extent = expand.getResultType().getDimSize(dim); extent != 1)
        position = position * extent + getAffineDimExpr(dim, expand.getContext());
    return position;
  });
}

/// Only dropping dimensions of extent 1 is linear.
std::optional<SmallVector<AffineExpr>> positionsOf(tensor::CollapseShapeOp collapse) {
  RankedTensorType source = collapse.getSrcType();
  SmallVector<AffineExpr> positions(source.getRank(),
                                    getAffineConstantExpr(0, collapse.getContext()));
  for (auto [number, group] : llvm::enumerate(collapse.getReassociationIndices())) {
    auto kept =
        llvm::filter_to_vector(group, [&](int64_t dim) { return source.getDimSize(dim) != 1; });
    if (kept.size() > 1)
      return std::nullopt;
    for (int64_t dim : kept)
      positions[dim] = getAffineDimExpr(number, collapse.getContext());
  }
  return positions;
}

} // namespace

bool isPointwise(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || !resultMapOf(op).isProjectedPermutation())
    return false;
  Result<int64_t> passes = countElements(passShapeOf(op));
  return passes.ok() && *passes <= maxPasses;
}

SmallVector<AffineMap> passesFor(linalg::LinalgOp op, AffineMap position) {
  const SmallVector<int64_t> shape = passShapeOf(op);
  SmallVector<AffineMap> passes;
  for (int64_t pass : llvm::seq(product(shape))) {
    SmallVector<AffineExpr> loops =
        getAffineConstantExprs(delinearize(pass, computeStrides(shape)), op.getContext());
    for (auto [dim, value] : llvm::zip_equal(resultMapOf(op).getResults(), position.getResults()))
      loops[cast<AffineDimExpr>(dim).getPosition()] = value;
    passes.push_back(AffineMap::get(position.getNumDims(), 0, loops, op.getContext()));
  }
  return passes;
}

AffineMap sourcePositions(Operation *view) {
  std::optional<SmallVector<AffineExpr>> positions;
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view); slice && view->getNumOperands() == 1)
    positions = positionsOf(slice);
  else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view))
    positions = positionsOf(expand);
  else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(view))
    positions = positionsOf(collapse);
  if (!positions)
    return {};
  return AffineMap::get(cast<ShapedType>(view->getResult(0).getType()).getRank(), 0, *positions,
                        view->getContext());
}

} // namespace shardroute
