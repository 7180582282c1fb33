// The checks that the ops on slots share.

#include "Support.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {

RankedTensorType faultsType(MLIRContext *context) {
  return RankedTensorType::get({sizeof(runtime::RouteFaults) / sizeof(int64_t)},
                               IntegerType::get(context, 64));
}

int64_t countOf(TypedValue<RankedTensorType> tensor) {
  return productOrDynamic(tensor.getType().getShape());
}

LogicalResult verifySlotsCanCount(Operation *op, RankedTensorType slots, int64_t count,
                                  StringRef what) {
  if (slots.getElementType().isInteger(64) || count <= INT32_MAX)
    return success();
  return op->emitOpError() << "has " << count << " " << what << ", but slots of i32 count up to "
                           << INT32_MAX;
}

FailureOr<int64_t> verifyRows(Operation *op, AxisAttr axisName, ArrayRef<int64_t> rows) {
  FailureOr<AxisInfo> axis = resolveAxis(op, axisName);
  if (failed(axis) || failed(verifyTable(op, "rows", rows, axis->size)))
    return failure();
  return axis->entryOf(rows);
}

LogicalResult verifyOrderFits(Operation *op, Value order, int64_t rows) {
  auto sort = originOf(order).getDefiningOp<SortOp>();
  if (!sort)
    return op->emitOpError("has an order of unknown origin, but needs the result of a shard.sort");
  if (failed(verifyEarly(sort)))
    return failure();
  FailureOr<int64_t> sorted = verifyRows(op, sort.getAxisAttr(), sort.getRows());
  return failed(sorted) ? failure() : verifyExtent(op, "the number of rows", rows, *sorted);
}

FailureOr<int64_t> verifyAddends(Operation *op, RankedTensorType table, int64_t dim,
                                 RankedTensorType addends) {
  ArrayRef<int64_t> entries;
  if (addends.getRank() >= table.getRank())
    entries = addends.getShape().slice(dim, addends.getRank() - table.getRank() + 1);
  if (failed(verifyType(op, "the tensor to add", addends, spliceDims(table, dim, 1, entries))))
    return failure();
  return productOrDynamic(entries);
}

} // namespace shardroute
