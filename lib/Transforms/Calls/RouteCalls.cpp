// The calls for the ops of RouteOps.td, and `jagged_all_to_all`.

#include "Calls/CallSelection.h"

#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {
namespace {

using namespace runtime;

/// A `bucket` or a `plan`, on the rank that it is specialized for.
struct Route {
  template <typename Op>
  explicit Route(Op op)
      : tables(op), rank(*resolveAxis(op, op.getAxis())->coordinate),
        slotBytes(elementBytes(op.getPlaces().getType())) {}

  BucketSizes sizes() const { return tables.on(rank); }

  template <typename Op>
  MergeParams mergeParams(Op op) const {
    const Slab table = slabOf(op.getTable().getType(), op.getDim());
    return {table.outer,        table.extent,
            sizes().outgoing(), sizes().positions(),
            table.innerBytes,   slotBytes,
            op.getWrap(),       *toElementType(op.getTable().getType().getElementType())};
  }

  template <typename Op>
  AccumulateParams sumParams(Op op) const {
    return sumParamsOf(op, op.getDim(), sizes().positions(), slotBytes, op.getWiden());
  }

  BucketTables tables;
  int64_t rank, slotBytes;
};

PlanOp planOf(Value places) { return originOf(places).getDefiningOp<PlanOp>(); }

Call callFor(BucketOp op, CallTarget &target) {
  const Route route(op);
  const RouteParams params = routeParamsOf(op, op.getPlaces());
  return {calls::Bucket::with(params, route.tables.words()),
          scratchBytes(target.device, BucketParams{params, route.sizes().ranks()})};
}

Call callFor(CheckCapacityOp op, CallTarget &target) {
  BucketOp bucket = bucketOf(op.getBuckets());
  const AxisInfo axis = *resolveAxis(op, bucket.getAxis());
  return {calls::CheckCapacity::with({axis.entryOf(bucket.getCapacities()),
                                      axis.entryOf(bucket.getRequests()), target.addSite(op)})};
}

Call callFor(AskOp op, CallTarget &) {
  const Route route(bucketOf(op.getBuckets()));
  return {calls::Ask::with({route.slotBytes}, route.tables.words())};
}

Call callFor(FetchOp op, CallTarget &target) {
  const Route route(bucketOf(op.getBuckets()));
  const MergeParams params = route.mergeParams(op);
  return {calls::Fetch::with(params, route.tables.words()),
          FetchScratch(params, route.sizes().outgoingOn(target.device), route.sizes().incoming())
              .bytes()};
}

Call callFor(ArrangeOp op, CallTarget &target) {
  const Route route(bucketOf(op.getBuckets()));
  const BucketSizes sizes = route.sizes();
  const ArrangeParams params{route.slotBytes, op.getWrap(), op.getWidens()};
  return {calls::Arrange::with(params, route.tables.words()),
          ArrangeScratch(target.device, params.slotBytes, sizes.positions(),
                         std::max(sizes.outgoing(), sizes.incoming()),
                         sizes.incoming(unitsMeasure(op.getWidens())))
              .bytes()};
}

Call callFor(PushOp op, CallTarget &target) {
  const Route route(bucketOf(op.getBuckets()));
  const AccumulateParams params = route.sumParams(op);
  const Measure units = unitsMeasure(widens(params.type, params.widenF32));
  return {calls::Push::with(params, route.tables.words()),
          PushScratch(target.device, params, route.sizes().outgoingOn(target.device, units),
                      route.sizes().incoming(units))
              .bytes()};
}

// Planned routes are packed on every device, like buckets on the CPU, but for short gaps on a GPU.

/// The most items that those gaps add, on the way out and again on the way in.
int64_t mostGaps(PlanOp plan, const CallTarget &target) {
  return (target.grains.lookup_or(plan, 1) - 1) * std::ssize(plan.getRows());
}

Call callFor(PlanOp op, CallTarget &target) {
  const Route route(op);
  target.plannedBytes +=
      (route.sizes().outgoingOn(kDLCPU) + route.sizes().incoming() + 2 * mostGaps(op, target)) *
      route.slotBytes;
  return {calls::Plan::with(
      {routeParamsOf(op, op.getPlaces()), target.numberOf(op), target.grains.lookup_or(op, 1)},
      route.tables.words())};
}

Call callFor(PlannedFetchOp op, CallTarget &target) {
  PlanOp plan = planOf(op.getPlaces());
  const Route route(plan);
  const MergeParams params = route.mergeParams(op);
  const int64_t gaps = mostGaps(plan, target);
  target.plannedScratchBytes = std::max(
      target.plannedScratchBytes,
      FetchScratch(params, route.sizes().outgoingOn(kDLCPU) + gaps, route.sizes().incoming() + gaps)
          .bytes());
  const PlannedFetchCall call{params, target.numberOf(plan)};
  return {.function = calls::PlannedFetch::with(call), .reserver = calls::ReserveFetch::with(call)};
}

Call callFor(PlannedPushOp op, CallTarget &target) {
  PlanOp plan = planOf(op.getPlaces());
  const Route route(plan);
  const BucketSizes sizes = route.sizes();
  const AccumulateParams params = route.sumParams(op);
  const bool wide = widens(params.type, params.widenF32);
  const int64_t gaps = mostGaps(plan, target);
  target.plannedBytes +=
      ArrangementLayout(sizes, wide, route.slotBytes).bytes() + 4 * gaps * route.slotBytes;
  target.plannedScratchBytes = std::max(
      target.plannedScratchBytes,
      PushScratch(target.device, params, sizes.outgoingOn(kDLCPU, unitsMeasure(wide)) + gaps,
                  sizes.incoming(unitsMeasure(wide)) + gaps)
          .bytes());
  const PlannedPushCall call{params, op.getWrap(), target.numberOf(plan)};
  return {.function = calls::PlannedPush::with(call), .reserver = calls::ReservePush::with(call)};
}

Call callFor(PeerTakeOp op, CallTarget &) {
  const Slab table = slabOf(op.getTable().getType(), op.getDim());
  RankedTensorType slots = op.getSlots().getType();
  const PeerTakeParams params{{table.outer, total(op.getRows()), slots.getNumElements(),
                               table.innerBytes, elementBytes(slots), op.getWrap()},
                              op.getStaged() ? table.bytes() : 0};
  return {calls::PeerTake::with(params, tablesOf(op.getRows().vec())),
          peerScratchBytes(std::ssize(op.getRows()), params.stagingBytes)};
}

Call callFor(PeerAddOp op, CallTarget &) {
  RankedTensorType order = op.getOrder().getType();
  const PeerAddParams params{
      sumParamsOf(op, op.getDim(), order.getDimSize(1), elementBytes(order), op.getWiden()),
      op.getStaged() ? byteSize(op.getAddends().getType()) : 0};
  return {calls::PeerAdd::with(params, tablesOf({op.getRows().vec(), op.getRequests().vec()})),
          peerScratchBytes(std::ssize(op.getRows()), params.stagingBytes)};
}

Call callFor(PeerRelayOp op, CallTarget &) {
  RankedTensorType order = op.getOrder().getType();
  const PeerRelayParams params{
      sumParamsOf(op, op.getDim(), order.getDimSize(1), elementBytes(order), op.getWiden()),
      op.getWrap(), op.getStaged() ? byteSize(op.getSource().getType()) : 0};
  return {calls::PeerRelay::with(params, tablesOf({op.getRows().vec(), op.getRequests().vec(),
                                                   op.getSourceRows().vec()})),
          peerScratchBytes(std::ssize(op.getRows()), params)};
}

/// A `node_take` or a `node_add`, on the rank that it is specialized for.
struct NodeCall {
  template <typename Op>
  NodeCall(Op op, CallTarget &target, bool widens, RankedTensorType shared)
      : target(target), rank(*resolveAxis(op, op.getAxis())->coordinate),
        ranks(std::ssize(op.getRows())) {
    const int64_t perNode = op.getPerNode(), place = rank % perNode;
    const Shape nodeRows = nodeRowsOf(op.getRows(), perNode);
    tables = tablesOf(op.getRows().slice(rank - place, perNode).vec());
    Shape requests, capacities;
    for (int64_t member = place; member < ranks; member += perNode) {
      requests.push_back(op.getRequests()[member]);
      capacities.push_back(op.getCapacities()[member]);
    }
    const BucketTables rail(nodeRows, requests, capacities);
    if (nodeRows.size() > 1)
      llvm::append_range(tables, rail.words());
    RouteParams positions = routeParamsOf(op, op.getIndex());
    auto mostEntries = [&](bool widened) {
      return mostNodeEntries(op.getRows(), op.getRequests(), op.getCapacities(), perNode, widened);
    };
    // The same on every rail, since mates read each other's slots.
    positions.slotBytes = std::ranges::max(nodeRows) + mostEntries(true) < INT32_MAX ? 4 : 8;
    route = {{positions, op.getWrap(), target.addSite(op)},
             perNode,
             mostEntries(widens),
             op.getStaged() ? byteSize(shared) : 0};
  }

  template <typename Callee>
  Call with(const typename Callee::Params &params) {
    const NodeMemory memory = target.device == kDLCUDA
                                  ? gpuNodeMemory(params, rank, ranks, tables.data())
                                  : cpuNodeMemory(params, rank, ranks, tables.data());
    target.windowBytes = std::max(target.windowBytes, memory.windowBytes);
    target.clearedBytes = std::max(target.clearedBytes, memory.clearedBytes);
    return {Callee::with(params, tables), memory.scratchBytes};
  }

  CallTarget &target;
  int64_t rank, ranks;
  Shape tables;
  NodeRoute route{};
};

Call callFor(NodeTakeOp op, CallTarget &target) {
  RankedTensorType type = op.getTable().getType();
  const Slab table = slabOf(type, op.getDim());
  NodeCall call(op, target, /*widens=*/false, type);
  return call.with<calls::NodeTake>(
      {call.route, table.outer, table.innerBytes, *toElementType(type.getElementType())});
}

Call callFor(NodeAddOp op, CallTarget &target) {
  NodeCall call(op, target, widensUpdates(op, op.getTable().getType(), op.getWiden()),
                op.getAddends().getType());
  const RouteParams &positions = call.route.index.route;
  return call.with<calls::NodeAdd>({call.route, sumParamsOf(op, op.getDim(), positions.count,
                                                            positions.slotBytes, op.getWiden())});
}

Call callFor(JaggedAllToAllOp op, CallTarget &target) {
  RankedTensorType lengths = op.getLengths().getType();
  const JaggedParams params{.ranks = std::ssize(op.getFeatures()),
                            .features = lengths.getDimSize(0),
                            .ownFeatures = resolveAxis(op, op.getAxis())->entryOf(op.getFeatures()),
                            .samples = lengths.getDimSize(1),
                            .extent = op.getValues().getType().getDimSize(0),
                            .capacity = op.getBucketCapacity(),
                            .lengthBytes = elementBytes(lengths),
                            .offsetBytes = elementBytes(op.getOffsets().getType()),
                            .idBytes = elementBytes(op.getIds().getType()),
                            .weightBytes =
                                op.getWeights() ? elementBytes(op.getWeights().getType()) : 0,
                            .stacksRows = op.getRows().has_value(),
                            .site = target.addSite(op)};
  const Shape tables = tablesOf({op.getFeatures().vec(), op.getRowCounts()});
  if (auto stated = op->getAttrOfType<IntegerAttr>(attr::perNode)) {
    const int64_t perNode = stated.getInt();
    target.windowBytes = std::max(target.windowBytes, jaggedWindowBytes(params, perNode));
    return {op.getWeights() ? calls::WeightedNodeJagged::with({params, perNode}, tables)
                            : calls::NodeJagged::with({params, perNode}, tables),
            jaggedScratchBytes(target.device, params, perNode)};
  }
  return {op.getWeights() ? calls::WeightedJagged::with(params, tables)
                          : calls::Jagged::with(params, tables),
          jaggedScratchBytes(target.device, params, 1)};
}

} // namespace

void noteGrain(Operation *op, CallTarget &target) {
  auto note = [&](auto planned) {
    const Slab table = slabOf(planned.getTable().getType(), planned.getDim());
    int64_t &grain = target.grains[planOf(planned.getPlaces())];
    grain = std::max(grain, alignedRows(table.outer * table.innerBytes));
  };
  if (target.device == kDLCUDA)
    llvm::TypeSwitch<Operation *>(op).Case<PlannedFetchOp, PlannedPushOp>(note);
}

std::optional<Call> selectRouteCall(Operation *op, CallTarget &target) {
  return llvm::TypeSwitch<Operation *, std::optional<Call>>(op)
      .Case<BucketOp, CheckCapacityOp, AskOp, FetchOp, ArrangeOp, PushOp, PlanOp, PlannedFetchOp,
            PlannedPushOp, PeerTakeOp, PeerAddOp, PeerRelayOp, NodeTakeOp, NodeAddOp,
            JaggedAllToAllOp>([&](auto typed) { return callFor(typed, target); })
      .Default(std::nullopt);
}

} // namespace shardroute
