// The checks that the verifiers of several ops share.

#include "Support.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/RouteFaults.h"
#include "shardroute/Dialect/Routes.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

/// Dynamic extents count as 1.
Status verifyElementCount(ArrayRef<int64_t> shape) {
  Shape known(shape);
  std::ranges::replace(known, ShapedType::kDynamic, 1);
  return countElements(known).status();
}

LogicalResult verifyElementCounts(Operation *op, TypeRange types) {
  for (Type type : types)
    if (Status status = verifyElementCount(cast<ShapedType>(type).getShape()); !status.ok())
      return op->emitOpError(status.message());
  return success();
}

} // namespace

LogicalResult verifyIsPerRank(Operation *op, FlatSymbolRefAttr mesh) {
  if (perRankMesh(op->getParentOfType<FunctionOpInterface>()) == mesh)
    return success();
  return op->emitOpError() << "works on the local tensors of " << mesh
                           << ", so its function needs `attributes {" << attr::perRank << " = "
                           << mesh << "}`";
}

LogicalResult verifyInferredTypes(Operation *op) {
  SmallVector<RankedTensorType> types;
  if (failed(verifyElementCounts(op, op->getOperandTypes())) ||
      failed(cast<ShapedOpInterface>(op).inferTypes(types)))
    return failure();
  for (auto [result, type] : llvm::zip_equal(op->getResults(), types))
    if (failed(verifyElementCounts(op, type)) ||
        failed(verifyType(op, "result " + Twine(result.getResultNumber()), result.getType(), type)))
      return failure();
  return success();
}

LogicalResult verifyDim(Operation *op, int64_t dim, RankedTensorType type) {
  if (dim >= 0 && dim < type.getRank())
    return success();
  return op->emitOpError() << "names dimension " << dim << ", but " << type << " has "
                           << counted(type.getRank(), "dimension");
}

LogicalResult verifyTable(Operation *op, StringRef name, ArrayRef<int64_t> sizes, int64_t ranks) {
  if (sizes.empty() || (ranks != ShapedType::kDynamic && std::ssize(sizes) != ranks))
    return op->emitOpError() << name << " " << listToString(sizes) << " are for "
                             << counted(sizes.size(), "rank") << ", but the axis has "
                             << (ranks == ShapedType::kDynamic ? "at least 1" : concat(ranks));
  int64_t sum = 0;
  for (int64_t size : sizes) {
    if (size < 0 || size > maxElements - sum)
      return op->emitOpError() << name << " " << listToString(sizes) << " hold " << size
                               << ", but none may be negative, nor their sum pass " << maxElements;
    sum += size;
  }
  return success();
}

LogicalResult verifyGroupTable(Operation *op, StringRef name, ArrayRef<int64_t> sizes,
                               const AxisInfo &axis, int64_t members) {
  return verifyTable(op, name, sizes, axis.listsGroups(sizes) ? axis.meshRanks : members);
}

LogicalResult verifyExtent(Operation *op, const Twine &what, int64_t found, int64_t wanted) {
  if (found == wanted || found == ShapedType::kDynamic || wanted == ShapedType::kDynamic)
    return success();
  return op->emitOpError() << what << " is " << found << ", but must be " << wanted;
}

LogicalResult verifyType(Operation *op, const Twine &what, Type found, Type wanted) {
  if (getElementTypeOrSelf(found) == getElementTypeOrSelf(wanted) &&
      succeeded(verifyCompatibleShape(found, wanted)))
    return success();
  return op->emitOpError() << what << " has type " << found << ", but must have " << wanted;
}

RankedTensorType spliceDims(RankedTensorType type, int64_t dim, int64_t count,
                            ArrayRef<int64_t> extents) {
  Shape shape(type.getShape().take_front(dim));
  llvm::append_range(shape, extents);
  llvm::append_range(shape, type.getShape().drop_front(dim + count));
  return type.clone(shape);
}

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
