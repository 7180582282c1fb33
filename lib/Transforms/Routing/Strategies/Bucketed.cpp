// `bucketed`: own rows stay home, and each distinct remote row is asked of its owner once.
//
// A bucket's capacity is static, and its count stays in device memory. Where the host can read that
// memory only the filled part travels; NCCL needs its sizes beforehand, and moves whole buckets.

#include "Routing/Strategies/Strategy.h"
#include "shardroute/Dialect/Routes.h"
#include "shardroute/Runtime/Kernels/Kernels.h"

#include <cmath>

using namespace mlir;

namespace shardroute {
namespace {

Shape capacitiesOf(const Access &access) { return access.capacities(access.ranks()); }

struct Route {
  Route(ImplicitLocOpBuilder &builder, const Access &access) {
    const Shape positions = access.positions(), capacities = capacitiesOf(access);
    Type slots = access.slotsFor(BucketTables(access.rows, positions, capacities).mostSlots());
    opaque = RankedTensorType::get({}, builder.getI8Type());
    auto bucket =
        withInferredTypes(BucketOp::create(builder, slots, opaque, slots, access.index, access.axis,
                                           access.rows, positions, capacities, access.ignore));
    places = bucket.getPlaces();
    buckets = bucket.getBuckets();
    emitCheck(builder, access, bucket.getFaults());
    CheckCapacityOp::create(builder, buckets);
    asks = build<AskOp>(builder, buckets, nullptr);
  }

  Type opaque;
  Value places, buckets, asks;
};

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  Route route(builder, access);
  return build<FetchOp>(builder, access.table, route.places, route.buckets, route.asks, access.dim,
                        access.wrap, nullptr);
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  Route route(builder, access);
  Value arrangement =
      withInferredTypes(ArrangeOp::create(builder, route.opaque, route.places, route.buckets,
                                          route.asks, access.wrap, access.widens()));
  return build<PushOp>(builder, access.table, route.buckets, arrangement, access.updates,
                       access.dim, access.widenF32(), nullptr);
}

/// The rows that all buckets of the busiest rank have room for, or their units in an add.
double roomOf(const Access &access, bool inUnits) {
  const Load load(access);
  const auto capacity = static_cast<double>(std::ranges::max(capacitiesOf(access)));
  return load.peers *
         (inUnits && access.widens() ? std::min(2 * capacity, load.positions) : capacity);
}

Cost routeCost(const Access &access) {
  const Load load(access);
  const CostModel &backend = *access.setting.backend;
  const double room = roomOf(access, /*inUnits=*/false);
  const runtime::BucketParams params{{.count = static_cast<int64_t>(load.positions),
                                      .slotBytes = static_cast<int64_t>(load.slotBytes),
                                      .extent = total(access.rows)},
                                     access.ranks()};
  return flat(
      access,
      {.collectives = 1,
       .bytesReceived =
           (backend.packs() ? std::min(room, expectedRequests(access)) : room) * load.slotBytes,
       .steps = 2 * load.positions,
       .workspace = (load.positions + 2 * room) * load.slotBytes +
                    static_cast<double>(runtime::scratchBytes(backend.device, params)),
       .launches = 13});
}

Cost opCost(const Access &access) {
  const Load load(access);
  const bool packs = access.setting.backend->packs();
  const double room = roomOf(access, /*inUnits=*/access.updates != nullptr);
  Cost cost = exactFlowCost(access);
  cost.bytesReceived =
      packs ? std::min(cost.bytesReceived, room * load.rowBytes) : room * load.rowBytes;
  cost.workspace = (room + (packs ? std::min(room, load.positions) : room)) * load.rowBytes;
  if (access.updates)
    cost.workspace += (5 * load.positions + 4 * room) * load.slotBytes;
  return flat(access, cost);
}

} // namespace

double expectedRequests(const Access &access) {
  const Load load(access);
  if (load.allRows == 0)
    return 0;
  const double uniform =
      -std::expm1(-load.positions / load.allRows) * load.allRows * load.peers / load.ranks;
  // A fixed index is a mesh or a graph, which was cut so that most of its positions are local.
  return access.invariantIndex ? uniform / 2 : uniform;
}

Cost exactFlowCost(const Access &access) {
  const Load load(access);
  const double requests = expectedRequests(access);
  if (!access.updates)
    return {.collectives = 1,
            .bytesReceived = requests * load.rowBytes,
            .bytesCopied = (requests + load.positions) * load.rowBytes,
            .launches = 2};
  const double units =
      std::min(load.positions * load.peers / load.ranks, access.widens() ? 2 * requests : requests);
  return {.collectives = 1,
          .bytesReceived = units * load.rowBytes,
          .bytesCopied = (units + load.positions) * load.rowBytes,
          .steps = access.invariantIndex ? 0 : 2 * (load.positions + units),
          .launches = access.invariantIndex ? 8.0 : 20.0};
}

constinit const Strategy bucketedStrategy = {"bucketed", requireStaticIndex, routeCost,
                                             opCost,     emitRead,           emitWrite};

} // namespace shardroute
