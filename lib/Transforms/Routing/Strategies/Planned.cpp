// `planned`: an invariant index is bucketed once, while preparing, when the host may read counts.
// Every call is then one exchange of exact sizes, on NCCL too.

#include "Routing/Strategies/Strategy.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {
namespace {

const char *obstacle(const Access &access) {
  return access.invariantIndex
             ? requireStaticIndex(access)
             : "the index is not invariant: it, and any lengths or offsets of bags, must follow "
               "from constants and arguments marked shard.invariant";
}

Value emitPlaces(ImplicitLocOpBuilder &builder, const Access &access) {
  const Shape positions = access.positions();
  Type slots = access.slotsFor(BucketTables(access.rows, positions, positions).mostSlots());
  // Beside the index, outside of any loop or branch, from where it is sure to be hoisted.
  ImplicitLocOpBuilder early = builder;
  early.setInsertionPointAfterValue(access.index);
  auto plan = withInferredTypes(PlanOp::create(early, slots, slots, access.index, access.axis,
                                               access.rows, positions, access.ignore, nullptr));
  emitCheck(builder, access, plan.getFaults());
  return plan.getPlaces();
}

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  return build<PlannedFetchOp>(builder, access.table, emitPlaces(builder, access), access.dim,
                               access.wrap, nullptr);
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  return build<PlannedPushOp>(builder, access.table, emitPlaces(builder, access), access.updates,
                              access.dim, access.wrap, access.widenF32(), nullptr);
}

/// The most rows that can leave a rank and reach it, together.
double mostRows(const Load &load, double rowsPerRequest) {
  const double fromEachPeer = std::min(load.positions, rowsPerRequest * load.ownRows);
  return std::min(load.positions, load.peers * fromEachPeer) + load.peers * fromEachPeer;
}

Cost routeCost(const Access &access) {
  const Load load(access);
  return {.workspace = load.positions * load.slotBytes,
          .plannedWorkspace = mostRows(load, 1) * load.slotBytes};
}

Cost opCost(const Access &access) {
  const Load load(access);
  const int64_t grain = access.setting.backend->packs()
                            ? 1
                            : runtime::alignedRows(static_cast<int64_t>(load.rowBytes));
  const double rows = mostRows(load, access.updates && access.widens() ? 2 : 1) +
                      2 * load.peers * static_cast<double>(grain - 1);
  Cost cost = exactFlowCost(access);
  cost.plannedWorkspace = rows * load.rowBytes;
  if (access.updates)
    cost.plannedWorkspace += (5 * load.positions + 3 * rows) * load.slotBytes;
  return flat(access, cost);
}

} // namespace

constinit const Strategy plannedStrategy = {"planned", obstacle, routeCost,
                                            opCost,    emitRead, emitWrite};

} // namespace shardroute
