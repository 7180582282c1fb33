// Kernels trust what routes hold, so each op requires its route to come from the op that makes one.

#include "Support.h"
#include "shardroute/Core/Nodes.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {
namespace {

/// The `Op` whose result of that number `value` is.
template <typename Op>
FailureOr<Op> requireOrigin(Operation *op, StringRef what, Value value, unsigned number = 0) {
  auto result = dyn_cast<OpResult>(originOf(value));
  if (result && isa<Op>(result.getOwner()) && result.getResultNumber() == number) {
    if (failed(verifyEarly(result.getOwner())))
      return failure();
    return cast<Op>(result.getOwner());
  }
  return op->emitOpError() << "has " << what << " of unknown origin, but needs result " << number
                           << " of a " << Op::getOperationName();
}

/// For a `bucket` or a `plan`.
template <typename Route>
FailureOr<AxisInfo> verifyRoute(Route op, ArrayRef<int64_t> capacities) {
  FailureOr<AxisInfo> axis = resolveAxis(op, op.getAxis());
  if (failed(axis) || failed(verifyTable(op, "rows", op.getRows(), axis->size)))
    return failure();
  const int64_t ranks = std::ssize(op.getRows());
  if (failed(verifyGroupTable(op, "requests", op.getRequests(), *axis, ranks)) ||
      failed(verifyGroupTable(op, "capacities", capacities, *axis, ranks)))
    return failure();
  return axis;
}

template <typename Route>
LogicalResult inferPlaces(Route op, ArrayRef<int64_t> capacities, Types &types) {
  FailureOr<AxisInfo> axis = verifyRoute(op, capacities);
  if (failed(axis))
    return failure();
  types.push_back(op.getPlaces().getType().clone(op.getIndex().getType().getShape()));
  return success(succeeded(verifyExtent(op, "the number of positions", countOf(op.getIndex()),
                                        axis->entryOf(op.getRequests()))) &&
                 succeeded(verifySlotsCanCount(op, types[0], BucketTables(op).mostSlots(),
                                               "rows, positions and requests")));
}

/// Bytes whose number follows from the rank's buckets, once the rank is known. `bucket` has been
/// verified.
template <typename BytesOf>
LogicalResult inferOpaque(Operation *op, BucketOp bucket, Types &types, BytesOf bytesOf) {
  FailureOr<AxisInfo> axis = resolveAxis(op, bucket.getAxis());
  if (failed(axis))
    return failure();
  int64_t bytes = ShapedType::kDynamic;
  if (axis->coordinate)
    bytes = bytesOf(BucketTables(bucket).on(*axis->coordinate),
                    elementBytes(bucket.getPlaces().getType()));
  types.push_back(RankedTensorType::get({bytes}, IntegerType::get(op->getContext(), 8)));
  return success();
}

FailureOr<BucketOp> requireBuckets(Operation *op, Value buckets) {
  return requireOrigin<BucketOp>(op, "buckets", buckets, 1);
}

LogicalResult verifyOneRoute(Operation *op, BucketOp bucket, ArrayRef<Value> parts) {
  if (llvm::all_of(parts, [&](Value part) { return bucketOf(part) == bucket; }))
    return success();
  return op->emitOpError("has parts of several routes, but needs all from one shard.bucket");
}

template <typename Op>
FailureOr<BucketOp> requireAskedRoute(Op op) {
  FailureOr<BucketOp> bucket = requireBuckets(op, op.getBuckets());
  // Verifying a bucket again takes time for each rank.
  if (failed(bucket) ||
      (originOf(op.getPlaces()) != bucket->getPlaces() &&
       failed(requireOrigin<BucketOp>(op, "places", op.getPlaces()))) ||
      failed(requireOrigin<AskOp>(op, "asks", op.getAsks())) ||
      failed(verifyOneRoute(op, *bucket, {op.getPlaces(), op.getAsks()})))
    return failure();
  return bucket;
}

/// Requires the op's table to have the rows that `route` gives this rank.
template <typename Op, typename Route>
LogicalResult verifyOwnRows(Op op, Route route) {
  RankedTensorType table = op.getTable().getType();
  FailureOr<int64_t> rows = verifyRows(op, route.getAxis(), route.getRows());
  return success(succeeded(rows) && succeeded(verifyDim(op, op.getDim(), table)) &&
                 succeeded(verifyExtent(op, "the number of local rows",
                                        table.getDimSize(op.getDim()), *rows)));
}

template <typename Op, typename Route>
LogicalResult inferGather(Op op, Route route, TypedValue<RankedTensorType> slots, Types &types) {
  if (failed(verifyOwnRows(op, route)))
    return failure();
  types.push_back(spliceDims(op.getTable().getType(), op.getDim(), 1, slots.getType().getShape()));
  return success();
}

template <typename Op, typename Route>
LogicalResult inferAdd(Op op, Route route, Types &types) {
  types.push_back(op.getTable().getType());
  if (failed(verifyOwnRows(op, route)) ||
      failed(verifyGroupTable(op, "requests", route.getRequests(),
                              *resolveAxis(op, route.getAxis()), std::ssize(route.getRows()))))
    return failure();
  FailureOr<int64_t> count = verifyAddends(op, types[0], op.getDim(), op.getAddends().getType());
  return success(
      succeeded(count) &&
      succeeded(verifyExtent(op, "the number of addends", *count,
                             resolveAxis(op, route.getAxis())->entryOf(route.getRequests()))));
}

template <typename Op>
LogicalResult verifyWholeOrder(Op op) {
  RankedTensorType order = op.getOrder().getType();
  const int64_t requests = resolveAxis(op, op.getAxis())->entryOf(op.getRequests());
  return success(succeeded(verifyOrderFits(op, op.getOrder(), total(op.getRows()))) &&
                 succeeded(verifyType(op, "the order", order, order.clone({2, requests}))));
}

template <typename Op>
LogicalResult verifyNodeRoute(Op op, bool widens) {
  FailureOr<AxisInfo> axis = verifyRoute(op, op.getCapacities());
  if (failed(axis))
    return failure();
  const int64_t perNode = op.getPerNode();
  if (failed(verifyPerNode(op, perNode, std::ssize(op.getRows()))))
    return failure();
  const int64_t most = std::max(
      *llvm::max_element(op.getRows()),
      mostNodeEntries(op.getRows(), op.getRequests(), op.getCapacities(), perNode, widens));
  if (most >= INT32_MAX)
    return op.emitOpError() << "gives a rank " << most << " rows or entries, but the limit is "
                            << INT32_MAX - 1;
  return verifyExtent(op, "the number of positions", countOf(op.getIndex()),
                      axis->entryOf(op.getRequests()));
}

} // namespace

LogicalResult verifyPerNode(Operation *op, int64_t perNode, int64_t ranks) {
  if (perNode >= 2 && perNode <= runtime::mostMates && ranks % perNode == 0)
    return success();
  return op->emitOpError() << "has " << perNode << " ranks per node, but needs from 2 to "
                           << runtime::mostMates << ", and a divisor of " << ranks;
}

LogicalResult BucketOp::inferTypes(Types &types) {
  auto bytesOf = [](const runtime::BucketSizes &sizes, int64_t slotBytes) {
    return runtime::RequestsLayout(sizes.ranks(), sizes.outgoing(), slotBytes).bytes();
  };
  if (failed(inferPlaces(*this, getCapacities(), types)) ||
      failed(inferOpaque(*this, *this, types, bytesOf)))
    return failure();
  types.push_back(faultsType(getContext()));
  return success();
}

LogicalResult CheckCapacityOp::inferTypes(Types &) { return requireBuckets(*this, getBuckets()); }

LogicalResult AskOp::inferTypes(Types &types) {
  FailureOr<BucketOp> bucket = requireBuckets(*this, getBuckets());
  auto bytesOf = [](const runtime::BucketSizes &sizes, int64_t slotBytes) {
    return runtime::RequestsLayout(sizes.ranks(), sizes.incoming(), slotBytes).bytes();
  };
  return failed(bucket) ? failure() : inferOpaque(*this, *bucket, types, bytesOf);
}

LogicalResult FetchOp::inferTypes(Types &types) {
  FailureOr<BucketOp> bucket = requireAskedRoute(*this);
  return failed(bucket) ? failure() : inferGather(*this, *bucket, getPlaces(), types);
}

LogicalResult ArrangeOp::inferTypes(Types &types) {
  FailureOr<BucketOp> bucket = requireAskedRoute(*this);
  auto bytesOf = [&](const runtime::BucketSizes &sizes, int64_t slotBytes) {
    return runtime::ArrangementLayout(sizes, getWidens(), slotBytes).bytes();
  };
  return failed(bucket) ? failure() : inferOpaque(*this, *bucket, types, bytesOf);
}

LogicalResult PushOp::inferTypes(Types &types) {
  FailureOr<BucketOp> bucket = requireBuckets(*this, getBuckets());
  if (failed(bucket))
    return failure();
  FailureOr<ArrangeOp> arrange =
      requireOrigin<ArrangeOp>(*this, "an arrangement", getArrangement());
  if (failed(arrange) || failed(verifyOneRoute(*this, *bucket, {getArrangement()})))
    return failure();
  const bool widens = widensUpdates(*this, getTable().getType(), getWiden());
  if (widens != arrange->getWidens())
    return emitOpError() << "has an arrangement " << (widens ? "without" : "with")
                         << " `widens`, but needs one " << (widens ? "with" : "without") << " it";
  return inferAdd(*this, *bucket, types);
}

LogicalResult PlanOp::inferTypes(Types &types) {
  if (failed(inferPlaces(*this, getRequests(), types)))
    return failure();
  types.push_back(faultsType(getContext()));
  return success();
}

LogicalResult PlannedFetchOp::inferTypes(Types &types) {
  FailureOr<PlanOp> plan = requireOrigin<PlanOp>(*this, "places", getPlaces());
  return failed(plan) ? failure() : inferGather(*this, *plan, getPlaces(), types);
}

LogicalResult PlannedPushOp::inferTypes(Types &types) {
  FailureOr<PlanOp> plan = requireOrigin<PlanOp>(*this, "places", getPlaces());
  return failed(plan) ? failure() : inferAdd(*this, *plan, types);
}

LogicalResult PeerTakeOp::inferTypes(Types &types) {
  return success(
      succeeded(inferGather(*this, *this, getSlots(), types)) &&
      succeeded(verifySlotsCanCount(*this, getSlots().getType(), total(getRows()), "rows")));
}

LogicalResult PeerAddOp::inferTypes(Types &types) {
  return success(succeeded(inferAdd(*this, *this, types)) && succeeded(verifyWholeOrder(*this)));
}

LogicalResult NodeTakeOp::inferTypes(Types &types) {
  return success(succeeded(verifyNodeRoute(*this, /*widens=*/false)) &&
                 succeeded(inferGather(*this, *this, getIndex(), types)));
}

LogicalResult NodeAddOp::inferTypes(Types &types) {
  const bool widens = widensUpdates(*this, getTable().getType(), getWiden());
  return success(succeeded(verifyNodeRoute(*this, widens)) &&
                 succeeded(inferAdd(*this, *this, types)));
}

LogicalResult PeerRelayOp::inferTypes(Types &types) {
  RankedTensorType table = types.emplace_back(getTable().getType()), slots = getSlots().getType();
  if (failed(verifyOwnRows(*this, *this)))
    return failure();
  const AxisInfo axis = *resolveAxis(*this, getAxis());
  FailureOr<int64_t> sourceRows = verifyRows(*this, getAxis(), getSourceRows());
  return success(
      succeeded(sourceRows) &&
      succeeded(verifyGroupTable(*this, "requests", getRequests(), axis, std::ssize(getRows()))) &&
      succeeded(verifyWholeOrder(*this)) &&
      succeeded(verifyType(*this, "the source", getSource().getType(),
                           spliceDims(table, getDim(), 1, *sourceRows))) &&
      succeeded(verifyType(*this, "the list of slots", slots,
                           slots.clone(getOrder().getType().getElementType()))) &&
      succeeded(verifyExtent(*this, "the number of slots", countOf(getSlots()),
                             axis.entryOf(getRequests()))) &&
      succeeded(verifySlotsCanCount(*this, slots, total(getSourceRows()), "rows")));
}

} // namespace shardroute
