// The ops that read or write a table at positions.

#include "Support.h"
#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Routes.h"

#include <mlir/Dialect/Traits.h>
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
      type.getNumElements() > mostElements || op.getIgnoreAttr() || !op.isPlain())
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

/// The type of the rows that the indices name.
FailureOr<RankedTensorType> inferRows(IndexOpInterface op) {
  const RankedTensorType table = op.getTable().getType();
  const int64_t count = std::ssize(op.getIndices());
  if (op.getDim() + count > table.getRank())
    return op->emitOpError() << "has " << count << " indices from dimension " << op.getDim()
                             << " on, but the table has " << counted(table.getRank(), "dimension");
  SmallVector<int64_t> entries;
  for (Value index : op.getIndices())
    if (!OpTrait::util::getBroadcastedShape(SmallVector<int64_t>(entries),
                                            cast<ShapedType>(index.getType()).getShape(), entries))
      return op->emitOpError() << "has indices of the types " << op.getIndices().getTypes()
                               << ", but their shapes must broadcast";
  return spliceDims(table, op.getDim(), count, entries);
}

FailureOr<RankedTensorType> inferElements(IndexOpInterface op) {
  const RankedTensorType table = op.getTable().getType(), index = op.getIndex().getType();
  if (index.getRank() != table.getRank())
    return op->emitOpError() << "has an index of " << counted(index.getRank(), "dimension")
                             << ", but needs " << table.getRank() << ", as its table has";
  for (int64_t dim : llvm::seq(table.getRank()))
    if (dim != op.getDim() && !table.isDynamicDim(dim) &&
        index.getDimSize(dim) > table.getDimSize(dim))
      return op->emitOpError() << "has an index whose dimension " << dim << " has extent "
                               << index.getDimSize(dim) << ", but the table's has only "
                               << table.getDimSize(dim);
  return table.clone(index.getShape());
}

LogicalResult verifyWrite(IndexOpInterface op) {
  if (op->getResult(0).getType() != op.getTable().getType())
    return op->emitOpError() << "has result type " << op->getResult(0).getType()
                             << ", but must have the table's, " << op.getTable().getType();
  if (op.getCombiner() == CombinerKind::Replace &&
      !perRankMesh(op->getParentOfType<FunctionOpInterface>()))
    return op->emitOpError(
        "has the combiner replace, but on whole tensors needs set, sum, max or min");
  return success();
}

} // namespace

CombinerKind statedCombiner(Operation *op) {
  auto name = op->getAttrOfType<StringAttr>(attr::combiner);
  return symbolizeCombinerKind(name ? name.getValue() : "").value_or(CombinerKind::Sum);
}

void stateCombiner(Operation *op, CombinerKind combiner) {
  if (combiner != CombinerKind::Sum)
    op->setAttr(attr::combiner, StringAttr::get(op->getContext(), stringifyCombinerKind(combiner)));
}

bool widensUpdates(Operation *op, ShapedType table, bool widenF32) {
  return statedCombiner(op) == CombinerKind::Sum &&
         runtime::widens(*toElementType(table.getElementType()), widenF32);
}

OperandRange IndexOpInterface::getIndices() {
  return (*this)->getOperands().drop_front().drop_back(getUpdates() ? 1 : 0);
}

bool IndexOpInterface::isPerElement() { return (*this)->hasTrait<trait::PerElement>(); }

TypedValue<RankedTensorType> IndexOpInterface::getRowsValue() {
  return llvm::cast<TypedValue<RankedTensorType>>(getUpdates() ? getUpdates()
                                                               : Value((*this)->getResult(0)));
}

Span IndexOpInterface::getEntryDims() {
  const int64_t dims = getRowsValue().getType().getRank();
  if (isPerElement())
    return {0, dims};
  return {getDim(), dims - getTable().getType().getRank() + std::ssize(getIndices())};
}

bool IndexOpInterface::isPlain() {
  return getIndices().size() == 1 && !isPerElement() && getCombiner() != CombinerKind::Set;
}

LogicalResult inferIndexOpType(IndexOpInterface op, Types &types) {
  RankedTensorType table = op.getTable().getType();
  if (failed(verifyDim(op, op.getDim(), table)))
    return failure();
  const FailureOr<RankedTensorType> rows = op.isPerElement() ? inferElements(op) : inferRows(op);
  if (failed(rows))
    return failure();
  Value updates = op.getUpdates();
  types.push_back(updates ? table : *rows);
  const char *what =
      op.getCombiner() == CombinerKind::Sum ? "the tensor to add" : "the tensor to write";
  return updates ? verifyType(op, what, updates.getType(), *rows) : success();
}

LogicalResult IndexSelectOp::inferTypes(Types &types) {
  if (getIndex().getType().getRank() != 1)
    return emitOpError() << "has an index of "
                         << counted(getIndex().getType().getRank(), "dimension")
                         << ", but needs exactly 1; shard.getitem takes any number";
  return inferIndexOpType(*this, types);
}

bool GetItemOp::getWrap() { return !(*this)->hasAttr(attr::noWrap); }

LogicalResult GetItemOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult IndexAddOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult IndexPutOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult TakeAlongOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult PutAlongOp::inferTypes(Types &types) { return inferIndexOpType(*this, types); }

LogicalResult IndexAddOp::verify() { return verifyWrite(*this); }

LogicalResult IndexPutOp::verify() { return verifyWrite(*this); }

LogicalResult PutAlongOp::verify() { return verifyWrite(*this); }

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

} // namespace shardroute
