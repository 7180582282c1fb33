#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Gathers from a small constant. A bad position is left for the call to report.
OpFoldResult foldGather(IndexOpInterface op, Attribute tableAttr, Attribute indexAttr) {
  constexpr int64_t mostElements = 1024;
  auto table = dyn_cast_if_present<DenseElementsAttr>(tableAttr);
  auto index = dyn_cast_if_present<DenseIntElementsAttr>(indexAttr);
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  if (!table || !index || !type.hasStaticShape() || type.getNumElements() == 0 ||
      type.getNumElements() > mostElements || op.getIgnoreAttr())
    return {};

  ArrayRef<int64_t> shape = table.getType().getShape();
  int64_t extent = shape[op.getDim()], width = product(shape.drop_front(op.getDim() + 1));
  SmallVector<Attribute> elements;
  for (int64_t outer : llvm::seq(product(shape.take_front(op.getDim())))) {
    for (const APInt &position : index) {
      int64_t row = position.getSExtValue() + (op.getWrap() && position.isNegative() ? extent : 0);
      if (row < 0 || row >= extent)
        return {};
      auto first = table.value_begin<Attribute>() + (outer * extent + row) * width;
      elements.append(first, first + width);
    }
  }
  if (std::ssize(elements) != type.getNumElements())
    return {};
  return DenseElementsAttr::get(type, elements);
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

LogicalResult inferIndexOpType(IndexOpInterface op, Types &types) {
  RankedTensorType table = op.getTable().getType();
  if (failed(verifyDim(op, op.getDim(), table)))
    return failure();
  RankedTensorType rows = spliceDims(table, op.getDim(), 1, op.getIndex().getType().getShape());
  Value addends = op.getUpdates();
  types.push_back(addends ? table : rows);
  return addends ? verifyType(op, "the tensor to add", addends.getType(), rows) : success();
}

LogicalResult IndexSelectOp::inferTypes(Types &types) {
  if (getIndex().getType().getRank() != 1)
    return emitOpError() << "has an index of "
                         << counted(getIndex().getType().getRank(), "dimension")
                         << ", but needs exactly 1; shard.getitem takes any number";
  return inferIndexOpType(*this, types);
}

LogicalResult GetItemOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult IndexAddOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult IndexAddOp::verify() {
  if (getType() == getTable().getType())
    return success();
  return emitOpError() << "has result type " << getType() << ", but must have the table's, "
                       << getTable().getType();
}

OpFoldResult IndexSelectOp::fold(FoldAdaptor adaptor) {
  return foldGather(*this, adaptor.getTable(), adaptor.getIndex());
}

OpFoldResult GetItemOp::fold(FoldAdaptor adaptor) {
  return foldGather(*this, adaptor.getTable(), adaptor.getIndex());
}

OpFoldResult IndexAddOp::fold(FoldAdaptor) {
  // Shapes that are still open could yet turn out not to match.
  if (!getType().hasStaticShape() || !getAddends().getType().hasStaticShape() ||
      !getIndex().getType().hasStaticShape())
    return {};
  APInt position;
  bool allIgnored =
      matchPattern(getIndex(), m_ConstantInt(&position)) && position.getSExtValue() == getIgnore();
  return allIgnored || getIndex().getType().getNumElements() == 0 ? getTable() : OpFoldResult();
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
