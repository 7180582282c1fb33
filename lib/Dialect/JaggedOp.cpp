#include "Support.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {
namespace {

LogicalResult verifyRank(Operation *op, StringRef what, RankedTensorType type, int64_t wanted) {
  if (type.getRank() == wanted)
    return success();
  return op->emitOpError() << what << " have type " << type << ", but must have "
                           << counted(wanted, "dimension");
}

LogicalResult verifyOperands(JaggedAllToAllOp op) {
  RankedTensorType lengths = op.getLengths().getType(), values = op.getValues().getType();
  if (failed(verifyRank(op, "the lengths", lengths, 2)) ||
      failed(verifyRank(op, "the values", values, 1)) ||
      failed(verifyExtent(op, "the number of features in the lengths", lengths.getDimSize(0),
                          total(op.getFeatures()))))
    return failure();
  if (op.getNumResults() != op->getNumOperands())
    return op.emitOpError() << "has " << counted(op.getNumResults(), "result") << ", but "
                            << (op.getWeights() ? "with" : "without") << " weights needs "
                            << op->getNumOperands();
  if (op.getWeights() && failed(verifyType(op, "the tensor of weights", op.getWeights().getType(),
                                           op.getWeights().getType().clone(values.getShape()))))
    return failure();
  if (op.getCapacity().value_or(0) < 0)
    return op.emitOpError() << "has the capacity " << *op.getCapacity()
                            << ", but needs one of at least 0";
  // Lengths of up to the extent of the values are added up before their sum is checked.
  const int64_t bags = countOf(op.getLengths()), extent = values.getDimSize(0);
  if (bags > 0 && extent > INT64_MAX / bags)
    return op.emitOpError() << "has " << bags << " bags and " << extent
                            << " values, but their product must be below 2^63";
  return success();
}

LogicalResult verifyCanCount(Operation *op, StringRef what, RankedTensorType type, int64_t count,
                             StringRef things) {
  if (type.getElementType().isInteger(64) || count <= INT32_MAX)
    return success();
  return op->emitOpError() << "gives a rank " << count << " " << things << ", but " << what
                           << " of i32 count up to " << INT32_MAX;
}

LogicalResult verifyRowCounts(JaggedAllToAllOp op) {
  const Shape rows = op.getRowCounts();
  if (failed(verifyExtent(op, "the number of entries in rows", std::ssize(rows),
                          total(op.getFeatures()))) ||
      (!rows.empty() && failed(verifyTable(op, "rows", rows, ShapedType::kDynamic))))
    return failure();
  ArrayRef<int64_t> rest = rows;
  for (int64_t owned : op.getFeatures()) {
    if (failed(verifyCanCount(op, "ids", op.getValues().getType(), total(rest.take_front(owned)),
                              "rows")))
      return failure();
    rest = rest.drop_front(owned);
  }
  return success();
}

/// Dynamic if a factor is.
FailureOr<int64_t> checkedProduct(Operation *op, const Shape &factors) {
  if (ShapedType::isDynamicShape(factors))
    return ShapedType::kDynamic;
  Result<int64_t> count = countElements(factors);
  if (!count.ok())
    return op->emitOpError(count.status().message());
  return *count;
}

} // namespace

int64_t JaggedAllToAllOp::getBucketCapacity() {
  const int64_t extent = getValues().getType().getDimSize(0);
  return extent == ShapedType::kDynamic ? extent : std::min(extent, getCapacity().value_or(extent));
}

Shape JaggedAllToAllOp::getRowCounts() {
  Shape counts;
  if (getRows())
    for (IntegerAttr count : getRows()->getAsRange<IntegerAttr>())
      counts.push_back(count.getInt());
  return counts;
}

LogicalResult JaggedAllToAllOp::inferTypes(Types &types) {
  FailureOr<AxisInfo> axis = resolveAxis(*this, getAxis());
  if (failed(axis) || failed(verifyTable(*this, "features", getFeatures(), axis->size)) ||
      failed(verifyOperands(*this)) || (getRows() && failed(verifyRowCounts(*this))))
    return failure();
  const int64_t ranks = std::ssize(getFeatures());
  if (auto perNode = (*this)->getAttrOfType<IntegerAttr>(attr::perNode);
      perNode && failed(verifyPerNode(*this, perNode.getValue().getLimitedValue(INT64_MAX), ranks)))
    return failure();
  FailureOr<int64_t> bags = checkedProduct(
      *this, {axis->entryOf(getFeatures()), ranks, getLengths().getType().getDimSize(1)});
  FailureOr<int64_t> ids = checkedProduct(*this, {ranks, getBucketCapacity()});
  if (failed(bags) || failed(ids))
    return failure();
  types.push_back(getOffsets().getType().clone({*bags + (*bags != ShapedType::kDynamic)}));
  types.push_back(getValues().getType().clone({*ids}));
  if (getWeights())
    types.push_back(getWeights().getType().clone({*ids}));
  return verifyCanCount(*this, "offsets", types[0], *ids, "ids");
}

} // namespace shardroute
