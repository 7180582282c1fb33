#include "Support.h"
#include "shardroute/Core/Errors.h"

using namespace mlir;

namespace shardroute {
namespace {

RankedTensorType positionsLike(RankedTensorType type) {
  return RankedTensorType::get(type.getShape(), IntegerType::get(type.getContext(), 64));
}

} // namespace

LogicalResult MeshOp::verify() {
  if (getSizes().empty() || getNames().size() != getSizes().size())
    return emitOpError() << "has " << counted(getNames().size(), "name") << " and "
                         << counted(getSizes().size(), "size")
                         << ", but needs at least one axis, with one of each";
  constexpr size_t maxAxes = 32;
  if (getSizes().size() > maxAxes)
    return emitOpError() << "has " << getSizes().size() << " axes, but the limit is " << maxAxes;
  if (int64_t open = llvm::count(getSizes(), ShapedType::kDynamic); open > 1)
    return emitOpError() << "has " << open << " axes of size ?, but the ranks can bind only 1";
  int64_t ranks = 1;
  for (auto [name, size] : llvm::zip(getNames(), getSizes())) {
    if (llvm::count(getNames(), name) > 1)
      return emitOpError() << "has several axes named " << name << ", but names must differ";
    if (size == ShapedType::kDynamic)
      continue;
    if (size < 1 || size > maxRanks)
      return emitOpError() << "axis " << name << " has size " << size
                           << ", but must have from 1 to " << maxRanks;
    if (size > maxRanks / ranks)
      return emitOpError() << "has " << ranks * size << " ranks up to axis " << name
                           << ", but may have " << maxRanks;
    ranks *= size;
  }
  return success();
}

LogicalResult ArgsortOp::inferTypes(Types &types) {
  const RankedTensorType input = getInput().getType();
  if (failed(verifyDim(*this, getDim(), input)))
    return failure();
  const int64_t most = getFirst().value_or(INT64_MAX), extent = input.getDimSize(getDim());
  if (most < 0)
    return emitOpError() << "keeps the first " << most << " positions, but needs at least 0";
  const int64_t kept = extent == ShapedType::kDynamic ? extent : std::min(most, extent);
  types.push_back(positionsLike(spliceDims(input, getDim(), 1, kept)));
  return success();
}

LogicalResult TopKOp::inferTypes(Types &types) {
  const RankedTensorType input = getInput().getType();
  if (failed(verifyDim(*this, getDim(), input)))
    return failure();
  const int64_t extent = input.getDimSize(getDim());
  if (getK() < 0)
    return emitOpError() << "has k = " << getK() << ", but needs at least 0";
  if (extent != ShapedType::kDynamic && getK() > extent)
    return emitOpError() << "has k = " << getK() << ", but dimension " << getDim() << " has only "
                         << counted(extent, "element");
  const RankedTensorType values = spliceDims(input, getDim(), 1, getK());
  types.append({values, positionsLike(values)});
  return success();
}

LogicalResult RedistributeOp::inferTypes(Types &types) {
  types.push_back(getInput().getType());
  if (perRankMesh((*this)->getParentOfType<FunctionOpInterface>()))
    return emitOpError("works on whole tensors, but its function is per-rank; use a collective");
  for (const Placement &placement : getSharding().getValue().placements)
    if (placement.openSizes)
      return emitOpError() << "has the target " << toString(placement)
                           << ", but needs sizes that are given or left out";
  return verifyShardingAttr(*this, getSharding(), types.back().getShape(),
                            [&] { return emitOpError(); });
}

OpFoldResult RedistributeOp::fold(FoldAdaptor) {
  auto earlier = getInput().getDefiningOp<RedistributeOp>();
  if (!earlier)
    return {};
  if (earlier.getSharding() == getSharding())
    return getInput();
  getInputMutable().assign(earlier.getInput());
  return getResult();
}

} // namespace shardroute
