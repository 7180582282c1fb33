#include "Support.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Resharding.h"

#include <set>

using namespace mlir;

namespace shardroute {
namespace {

LogicalResult verifyReductions(ReshardOp op) {
  const Sharding &from = op.getFrom().getValue(), &to = op.getTo().getValue();
  bool resolves = false, creates = false;
  std::set<Reduction> reductions;
  for (auto [before, after] : llvm::zip_equal(from.placements, to.placements)) {
    resolves |= before.isPartial() && !after.isPartial();
    creates |= after.isPartial() && !before.isPartial();
    for (const Placement &placement : {before, after})
      if (placement.isPartial())
        reductions.insert(placement.reduction);
  }
  if ((!resolves || !creates) && reductions.size() <= 1)
    return success();
  return op.emitOpError() << "goes from " << toString(from) << " to " << toString(to)
                          << ", but cannot both finish a reduction and start one";
}

} // namespace

LogicalResult verifyFixedSharding(Operation *op, ShardingAttr sharding, ArrayRef<int64_t> shape) {
  if (failed(verifyIsPerRank(op, sharding.getMesh())))
    return failure();
  for (const Placement &placement : sharding.getValue().placements)
    if (placement.openSizes)
      return op->emitOpError() << "has " << toString(placement)
                               << ", but needs sizes that are given or left out";
  return verifyShardingAttr(op, sharding, shape, [&] { return op->emitOpError(); });
}

RankedTensorType localTypeOf(Operation *op, ShardingAttr sharding, ArrayRef<int64_t> shape) {
  const auto input = cast<RankedTensorType>(op->getOperand(0).getType());
  Result<Layout> layout = Layout::create(lookupMesh(op, sharding.getMesh()).getSizes().vec(),
                                         shape.vec(), sharding.getValue());
  if (!layout.ok())
    return input.clone(Shape(shape.size(), ShapedType::kDynamic));
  std::optional<int64_t> rank = specializedRank(op);
  return input.clone(rank && *rank < layout->ranks() ? layout->part(*rank).shape()
                                                     : layout->commonShape(ShapedType::kDynamic));
}

ArrayAttr describeReshard(ReshardOp op) {
  return ArrayAttr::get(op.getContext(), {TypeAttr::get(op.getType().clone(op.getShape())),
                                          op.getFrom(), op.getTo()});
}

runtime::Resharding reshardingOf(Operation *op, ArrayAttr description) {
  auto whole = cast<ShapedType>(cast<TypeAttr>(description[0]).getValue());
  auto from = cast<ShardingAttr>(description[1]), to = cast<ShardingAttr>(description[2]);
  runtime::Resharding resharding{lookupMesh(op, from.getMesh()).getSizes().vec(),
                                 whole.getShape().vec(), *toElementType(whole.getElementType()),
                                 from.getValue(), to.getValue()};
  if (description.size() == 3)
    return resharding;
  auto list = [&](unsigned place) {
    return cast<DenseI64ArrayAttr>(description[place]).asArrayRef();
  };
  for (auto [dim, steps, stride, first, last] :
       llvm::zip_equal(list(3), list(4), list(5), list(6), list(7)))
    resharding.windows.push_back({dim, steps, stride, first, last});
  resharding.fillBits = bitsOf(cast<TypedAttr>(description[8]));
  resharding.hasInterior = cast<BoolAttr>(description[9]).getValue();
  return resharding;
}

LogicalResult ReshardOp::inferTypes(Types &types) {
  if (Result<int64_t> count = countElements(getShape()); !count.ok())
    return emitOpError(count.status().message());
  if (failed(verifyFixedSharding(*this, getFrom(), getShape())) ||
      failed(verifyFixedSharding(*this, getTo(), getShape())) || failed(verifyReductions(*this)))
    return failure();
  if (const Shape dims = redealtDims(getFrom().getValue(), getTo().getValue()); !dims.empty())
    return emitOpError()
           << "changes how dimension " << dims.front()
           << " is hashed, but only shard.redistribute, on whole tensors, can do that";
  types.push_back(localTypeOf(*this, getTo(), getShape()));
  return verifyType(*this, "the input", getInput().getType(),
                    localTypeOf(*this, getFrom(), getShape()));
}

} // namespace shardroute
