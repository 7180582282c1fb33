// `all_gather`: every rank assembles the table, which pays only when it is smaller than the
// requests.
//
// The textbook adjoint reduce-scatters a dense gradient. To narrow each sum once, that would take a
// copy of the whole table in the accumulator's type, and time to match. Buckets that cannot
// overflow carry the same subtotals without the untouched rows, so the adjoint uses those.

#include "Routing/Strategies/Strategy.h"

using namespace mlir;

namespace shardroute {
namespace {

/// Calls `body` with the same access, but for all that would shrink its buckets.
template <typename Body>
auto withSafeBuckets(const Access &access, Body body) {
  Access safe = access;
  safe.setting.capacityFactor = 0;
  safe.isHashed = false;
  return body(safe);
}

const char *obstacle(const Access & /*access*/) { return nullptr; }

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  Value slots = emitWholeSlots(builder, access);
  Value whole = build<AllGatherOp>(builder, access.table, access.axis, access.dim,
                                   builder.getDenseI64ArrayAttr(access.rows), nullptr);
  return build<TakeOp>(builder, whole, slots, access.dim, access.wrap, /*zero_filler=*/true);
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  return withSafeBuckets(
      access, [&](const Access &safe) { return bucketedStrategy.emitWrite(builder, safe); });
}

Cost opCost(const Access &access) {
  if (access.updates)
    return withSafeBuckets(access, [](const Access &safe) {
      const Cost route = bucketedStrategy.routeCost(safe);
      return (safe.invariantIndex ? route.hoisted() : route) + bucketedStrategy.opCost(safe);
    });
  // An invariant table is assembled only once, but is costed for each call all the same. Otherwise
  // every rank would always keep all of it.
  const Load load(access);
  const auto leastRows = static_cast<double>(*llvm::min_element(access.rows));
  return flat(access, {.collectives = 1,
                       .bytesReceived = (load.allRows - leastRows) * load.rowBytes,
                       .bytesCopied = (load.ownRows + load.positions) * load.rowBytes,
                       .workspace = load.allRows * load.rowBytes * (access.dim > 0 ? 2 : 1),
                       .launches = 1});
}

} // namespace

constinit const Strategy allGatherStrategy = {"all_gather", obstacle, wholeSlotsCost,
                                              opCost,       emitRead, emitWrite};

} // namespace shardroute
