#include "Support.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Halo.h"
#include "shardroute/Dialect/Resharding.h"

using namespace mlir;

namespace shardroute {
namespace {

/// Gives the shape of the steps.
FailureOr<Shape> verifyWindows(HaloOp op) {
  const size_t count = op.getDims().size();
  if (count == 0 || !llvm::all_equal({count, op.getSteps().size(), op.getStrides().size(),
                                      op.getFirst().size(), op.getLast().size()}))
    return op.emitOpError() << "has " << counted(count, "dimension")
                            << ", but needs at least 1, and as many entries in each list";
  Shape steps = op.getShape().vec(), reads = steps;
  llvm::SmallDenseSet<int64_t> seen;
  for (auto [dim, number, stride, first, last] :
       llvm::zip_equal(op.getDims(), op.getSteps(), op.getStrides(), op.getFirst(), op.getLast())) {
    if (dim < 0 || dim >= std::ssize(steps) || !seen.insert(dim).second)
      return op.emitOpError() << "has the dimensions " << listToString(op.getDims().vec())
                              << ", but needs different ones below " << steps.size();
    if (stride < 1 || !countElements(Shape{number, stride}).ok() || first > last ||
        first < -maxElements || last > maxElements)
      return op.emitOpError() << "has " << number << " steps of stride " << stride << " from "
                              << first << " to " << last << ", but needs a positive stride, first "
                              << "at most last, and positions within " << maxElements;
    steps[dim] = number;
    reads[dim] = number * stride + last - first + 1;
  }
  if (Result<int64_t> elements = countElements(reads); !elements.ok())
    return op.emitOpError(elements.status().message());
  return steps;
}

LogicalResult verifyAgreement(HaloOp op) {
  auto outsideWindows = [&](Sharding sharding) {
    for (Placement &placement : sharding.placements)
      if (placement.isCut() && llvm::is_contained(op.getDims(), placement.dim))
        placement = {};
    std::vector<Shape> nesting;
    for (int64_t dim : llvm::seq<int64_t>(std::ssize(op.getShape())))
      nesting.push_back(sharding.axesCutting(dim));
    return std::pair(sharding.placements, nesting);
  };
  const Sharding &from = op.getFrom().getValue(), &to = op.getTo().getValue();
  for (int64_t dim : op.getDims())
    if (from.hashes(dim) || to.hashes(dim))
      return op.emitOpError() << "has a window along dimension " << dim
                              << ", which is hashed, but needs it in blocks or zigzag";
  if (outsideWindows(from) == outsideWindows(to) && from.axesOf(Placement::Kind::Root).empty())
    return success();
  return op.emitOpError() << "goes from " << toString(from) << " to " << toString(to)
                          << ", but needs shardings without a root that differ only in cuts of "
                          << listToString(op.getDims().vec());
}

} // namespace

ArrayAttr describeReshard(HaloOp op) {
  return ArrayAttr::get(op.getContext(),
                        {TypeAttr::get(op.getType().clone(op.getShape())), op.getFrom(), op.getTo(),
                         op.getDimsAttr(), op.getStepsAttr(), op.getStridesAttr(),
                         op.getFirstAttr(), op.getLastAttr(), op.getFill(),
                         BoolAttr::get(op.getContext(), !op.getAllEdges())});
}

LogicalResult HaloOp::inferTypes(Types &types) {
  const RankedTensorType input = getInput().getType();
  if (Result<int64_t> count = countElements(getShape()); !count.ok())
    return emitOpError(count.status().message());
  if (!isa<IntegerAttr, FloatAttr>(getFill()) || getFill().getType() != input.getElementType())
    return emitOpError() << "is filled with " << getFill() << ", but needs a number of type "
                         << input.getElementType();
  const FailureOr<Shape> steps = verifyWindows(*this);
  if (failed(steps) || failed(verifyFixedSharding(*this, getFrom(), getShape())) ||
      failed(verifyFixedSharding(*this, getTo(), *steps)) || failed(verifyAgreement(*this)))
    return failure();

  MeshOp mesh = lookupMesh(*this, getFrom().getMesh());
  const std::optional<int64_t> rank = specializedRank(*this);
  int64_t elements = ShapedType::kDynamic;
  if (rank && !ShapedType::isDynamicShape(mesh.getSizes()) && *rank < product(mesh.getSizes()))
    elements = runtime::Halo(reshardingOf(*this, describeReshard(*this))).edgeElements(*rank);
  types.push_back(input.clone(elements));
  return verifyType(*this, "the input", input, localTypeOf(*this, getFrom(), getShape()));
}

} // namespace shardroute
