#include "Support.h"
#include "shardroute/Core/Errors.h"

using namespace mlir;

namespace shardroute {
namespace {

LogicalResult verifyDimensions(Operation *op, StringRef what, RankedTensorType type, int64_t wanted,
                               StringRef when = "") {
  if (type.getRank() == wanted)
    return success();
  return op->emitOpError() << "has " << what << " of " << counted(type.getRank(), "dimension")
                           << ", but needs " << wanted << when;
}

/// Checks the index against its lengths or offsets, and gives the number of bags.
FailureOr<int64_t> checkedBagCount(BagsOpInterface op) {
  const RankedTensorType index = op.getIndex().getType();
  const TypedValue<RankedTensorType> lengths = op.getLengths(), offsets = op.getOffsets();
  if (lengths && offsets)
    return op.emitOpError("has both lengths and offsets, but takes at most one of them");
  if (offsets) {
    if (failed(verifyDimensions(op, "an index", index, 1, " with offsets")) ||
        failed(verifyDimensions(op, "offsets", offsets.getType(), 1)))
      return failure();
    const int64_t count = offsets.getType().getDimSize(0);
    if (count == 0)
      return op.emitOpError("has 0 offsets, but needs one more than there are bags");
    return count == ShapedType::kDynamic ? count : count - 1;
  }
  if (failed(verifyDimensions(op, "an index", index, 2, " without offsets")))
    return failure();
  if (lengths && (failed(verifyDimensions(op, "lengths", lengths.getType(), 1)) ||
                  failed(verifyExtent(op, "the number of lengths", lengths.getType().getDimSize(0),
                                      index.getDimSize(0)))))
    return failure();
  return index.getDimSize(0);
}

/// The table's last dimension is that of its rows. `bags` may replace the index's own number.
LogicalResult inferPooled(PoolingOpInterface op, Types &types,
                          std::optional<int64_t> bags = std::nullopt) {
  const FailureOr<int64_t> count = checkedBagCount(op);
  if (failed(count))
    return failure();
  const RankedTensorType table = op.getTable().getType();
  const StringRef pooling = stringifyPoolingKind(op.getPooling());
  if (Value weights = op.getWeights()) {
    if (op.getPooling() != PoolingKind::Sum)
      return op.emitOpError() << "has weights with " << pooling << ", but they go only with sum";
    if (failed(verifyType(op, "the tensor of weights", weights.getType(),
                          table.clone(op.getIndex().getType().getShape()))))
      return failure();
  }
  const RankedTensorType pooled = table.clone({bags.value_or(*count), table.getShape().back()});
  Value addends = op.getUpdates();
  types.push_back(addends ? table : pooled);
  if (addends && op.getPooling() == PoolingKind::Max)
    return op.emitOpError("is the adjoint of max, but can only be that of sum or mean");
  return addends ? verifyType(op, "the tensor to add", addends.getType(), pooled) : success();
}

LogicalResult verifyIsTable(PoolingOpInterface op) {
  return verifyDimensions(op, "a table", op.getTable().getType(), 2);
}

/// For an op on this rank's entry of `rows`.
LogicalResult verifyOwnRows(PoolingOpInterface op, AxisAttr axis, ArrayRef<int64_t> rows) {
  const FailureOr<int64_t> own = verifyRows(op, axis, rows);
  if (failed(own) || failed(verifyIsTable(op)))
    return failure();
  return verifyExtent(op, "the number of local rows", op.getTable().getType().getDimSize(0), *own);
}

template <typename Op>
LogicalResult inferRouted(Op op, Types &types) {
  if (failed(verifyOwnRows(op, op.getAxis(), op.getRows())))
    return failure();
  if (!op.getBags())
    return inferPooled(op, types);
  const AxisInfo axis = *resolveAxis(op, op.getAxis());
  const ArrayRef<int64_t> bags = *op.getBags();
  const FailureOr<int64_t> count = checkedBagCount(op);
  if (failed(count) || failed(verifyGroupTable(op, "bags", bags, axis, std::ssize(op.getRows()))) ||
      failed(verifyExtent(op, "the number of bags", *count,
                          op.getOffsets() ? axis.totalOf(bags) : axis.entryOf(bags))))
    return failure();
  if (op.getOffsets() && op.getUpdates())
    return op.emitOpError(
        "has both `bags` and offsets, but ranks that share an index add all of it");
  if (!op.getOffsets() && op.getIndex().getType().isDynamicDim(1))
    return op.emitOpError() << "has `bags` and an index of type " << op.getIndex().getType()
                            << ", but needs rows of a static length";
  return inferPooled(op, types, axis.entryOf(bags));
}

LogicalResult verifyIsExtent(Operation *op, int64_t extent) {
  if (extent >= 0)
    return success();
  return op->emitOpError() << "has the extent " << extent << ", but needs at least 0";
}

} // namespace

LogicalResult EmbeddingBagOp::inferTypes(Types &types) {
  return failed(verifyIsTable(*this)) ? failure() : inferPooled(*this, types);
}

LogicalResult EmbeddingBagAddOp::inferTypes(Types &types) {
  return failed(verifyIsTable(*this)) ? failure() : inferPooled(*this, types);
}

LogicalResult RoutedBagOp::inferTypes(Types &types) { return inferRouted(*this, types); }

LogicalResult RoutedBagAddOp::inferTypes(Types &types) { return inferRouted(*this, types); }

LogicalResult CheckBagsOp::inferTypes(Types &) {
  return success(succeeded(checkedBagCount(*this)) &&
                 succeeded(verifyIsExtent(*this, getExtent())));
}

LogicalResult BagEntriesOp::inferTypes(Types &types) {
  const FailureOr<int64_t> count = checkedBagCount(*this);
  if (failed(count) || failed(verifyIsExtent(*this, getExtent())))
    return failure();
  types.push_back(getPositions().getType().clone(getIndex().getType().getShape()));
  types.push_back(getCounts().getType().clone({*count}));
  return verifySlotsCanCount(*this, types[0], getExtent(), "rows");
}

LogicalResult PoolOp::inferTypes(Types &types) {
  const RankedTensorType table = getTable().getType(), index = getIndex().getType();
  if (!getGathered()) {
    if (failed(verifyOwnRows(*this, getAxisAttr(), getRows())))
      return failure();
  } else if (failed(verifyRows(*this, getAxisAttr(), getRows())) ||
             failed(verifyDimensions(*this, "gathered rows", table, index.getRank() + 1)) ||
             failed(verifyType(*this, "the tensor of gathered rows", table,
                               spliceDims(table, 0, index.getRank(), index.getShape())))) {
    return failure();
  }
  if (failed(inferPooled(*this, types)))
    return failure();
  if (getSubtotals())
    types[0] = types[0].clone(summingType(table.getElementType(), getWiden()));
  return success();
}

LogicalResult UnpoolOp::inferTypes(Types &types) {
  return failed(verifyOwnRows(*this, getAxisAttr(), getRows())) ? failure()
                                                                : inferPooled(*this, types);
}

LogicalResult PeerPoolOp::inferTypes(Types &types) {
  return failed(verifyOwnRows(*this, getAxis(), getRows())) ? failure() : inferPooled(*this, types);
}

} // namespace shardroute
