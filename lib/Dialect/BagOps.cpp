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
    const ArrayRef<int64_t> shape = offsets.getType().getShape();
    const bool hasRows = shape.size() == 2 && index.getRank() == 2;
    if (hasRows ? failed(verifyExtent(op, "the number of rows of offsets", shape[0],
                                      index.getDimSize(0)))
                : failed(verifyDimensions(op, "an index", index, 1, " with one list of offsets")) ||
                      failed(verifyDimensions(op, "offsets", offsets.getType(), 1)))
      return failure();
    if (shape.back() == 0)
      return op.emitOpError("has 0 offsets, but needs one more than there are bags");
    return op.getBagCount();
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
  if (Value probes = op.getProbes()) {
    if (op.getPooling() == PoolingKind::Mean)
      return op.emitOpError("probes a mean, but needs sum or max");
    types.push_back(
        op.getPooling() == PoolingKind::Max
            ? RankedTensorType::get(pooled.getShape(), Builder(op).getI64Type())
            : RankedTensorType::get(op.getIndex().getType().getShape(),
                                    summingType(table.getElementType(), /*widenF32=*/true)));
    return verifyType(op, "the tensor of probes", probes.getType(), pooled);
  }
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
  auto pooling = cast<PoolingOpInterface>(*op);

  const FailureOr<int64_t> count = checkedBagCount(op);
  if (failed(count) || failed(verifyGroupTable(op, "bags", bags, axis, std::ssize(op.getRows()))) ||
      failed(verifyExtent(op, "the number of bags", *count,
                          pooling.isFlat() ? axis.totalOf(bags) : axis.entryOf(bags))))
    return failure();
  if (pooling.isFlat() && (pooling.getUpdates() || pooling.getProbes()))
    return op.emitOpError(
        "has both `bags` and offsets, but ranks that share an index add all of it");
  if (!pooling.isFlat() && op.getIndex().getType().isDynamicDim(1))
    return op.emitOpError() << "has `bags` and an index of type " << op.getIndex().getType()
                            << ", but needs rows of a static length";
  const int64_t perRow = pooling.getBagsPerRow();
  if (!pooling.isFlat() &&
      (perRow <= 0 || llvm::any_of(bags, [&](int64_t own) { return own % perRow != 0; })))
    return op.emitOpError()
           << "has offsets of type " << op.getOffsets().getType()
           << ", but needs a static number of bags in a row that divides each of `bags`";
  return inferPooled(op, types, axis.entryOf(bags));
}

LogicalResult verifyIsExtent(Operation *op, int64_t extent) {
  if (extent >= 0)
    return success();
  return op->emitOpError() << "has the extent " << extent << ", but needs at least 0";
}

template <typename Op>
LogicalResult inferEntries(Op op, Types &types, bool countsRows) {
  const FailureOr<int64_t> count = checkedBagCount(op);
  if (failed(count) || failed(verifyIsExtent(op, op.getExtent())))
    return failure();
  types.push_back(op.getPositions().getType().clone(op.getIndex().getType().getShape()));
  types.push_back(op.getCounts().getType().clone({*count}));
  return countsRows ? verifySlotsCanCount(op, types[0], op.getExtent(), "rows")
                    : verifySlotsCanCount(op, types[0], std::max<int64_t>(*count, 0), "bags");
}

/// For an op on this rank's rows, or on a row for each entry.
template <typename Op>
LogicalResult verifyOwnOrGathered(Op op) {
  const RankedTensorType table = op.getTable().getType(), index = op.getIndex().getType();
  if (!op.getGathered())
    return verifyOwnRows(op, op.getAxisAttr(), op.getRows());
  return success(succeeded(verifyRows(op, op.getAxisAttr(), op.getRows())) &&
                 succeeded(verifyDimensions(op, "gathered rows", table, index.getRank() + 1)) &&
                 succeeded(verifyType(op, "the tensor of gathered rows", table,
                                      spliceDims(table, 0, index.getRank(), index.getShape()))));
}

} // namespace

bool BagsOpInterface::isFlat() { return getIndex().getType().getRank() == 1; }

int64_t BagsOpInterface::getBagsPerRow() {
  if (!getOffsets())
    return 1;
  const int64_t bounds = getOffsets().getType().getShape().back();
  return bounds == ShapedType::kDynamic ? bounds : bounds - 1;
}

int64_t BagsOpInterface::getBagCount() {
  return productOrDynamic({isFlat() ? 1 : getIndex().getType().getDimSize(0), getBagsPerRow()});
}

// An interface inherits its base's declarations, but not their definitions.
bool PoolingOpInterface::isFlat() { return BagsOpInterface(*this).isFlat(); }
int64_t PoolingOpInterface::getBagsPerRow() { return BagsOpInterface(*this).getBagsPerRow(); }
int64_t PoolingOpInterface::getBagCount() { return BagsOpInterface(*this).getBagCount(); }

LogicalResult BagProbeOp::inferTypes(Types &types) {
  return failed(verifyIsTable(*this)) ? failure() : inferPooled(*this, types);
}

LogicalResult RoutedProbeOp::inferTypes(Types &types) { return inferRouted(*this, types); }

LogicalResult ProbeOwnOp::inferTypes(Types &types) {
  return failed(verifyOwnOrGathered(*this)) ? failure() : inferPooled(*this, types);
}

LogicalResult CheckOffsetsOp::verify() {
  const RankedTensorType offsets = getOffsets().getType();
  if (failed(verifyDimensions(*this, "offsets", offsets, 1)))
    return failure();
  return verifyIsExtent(*this, getEntries());
}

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
  return inferEntries(*this, types, /*countsRows=*/true);
}

LogicalResult BagNumbersOp::inferTypes(Types &types) {
  return inferEntries(*this, types, /*countsRows=*/false);
}

LogicalResult PoolOp::inferTypes(Types &types) {
  if (failed(verifyOwnOrGathered(*this)) || failed(inferPooled(*this, types)))
    return failure();
  if (getSubtotals())
    types[0] = types[0].clone(summingType(types[0].getElementType(), getWiden()));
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
