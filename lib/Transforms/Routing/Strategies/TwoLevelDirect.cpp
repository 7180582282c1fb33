// `direct` in two levels. To each other node, a rank sends one bucket. The GPUs of a node exchange
// distinct rows through each other's memory, with counts that stay on the device. CPUs read in
// place.
#include "Routing/Strategies/Strategy.h"
#include "shardroute/Dialect/Routes.h"

#include <cmath>

using namespace mlir;

namespace shardroute {
namespace {

struct Levels {
  explicit Levels(const Access &access)
      : perNode(access.perNode()), nodes(access.ranks() / perNode),
        capacities(access.capacities(nodes)) {}

  int64_t mostEntries(const Access &access, bool widens) const {
    return mostNodeEntries(access.rows, access.positions(), capacities, perNode, widens);
  }

  int64_t perNode, nodes;
  Shape capacities;
};

bool isOnGpus(const Access &access) { return access.setting.backend->device == kDLCUDA; }
bool stages(const Access &access) { return !isOnGpus(access) && isStaged(access); }

const char *obstacle(const Access &access) {
  if (isOnGpus(access) && !access.setting.backend->hasWindows)
    return "these GPUs cannot map each other's memory";
  if (const char *dynamic = requireStaticIndex(access))
    return dynamic;
  const Levels levels(access);
  if (levels.perNode == 1)
    return "some rank of the group shares its node with neither neighbour";
  // The same for a gather and its adjoint, which get one strategy.
  const int64_t entries =
      std::max(levels.mostEntries(access, false), levels.mostEntries(access, true));
  if (std::max(entries, std::ranges::max(access.rows)) >= INT32_MAX)
    return "a rank would have 2^31 rows or entries";
  return nullptr;
}

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  const Levels levels(access);
  return build<NodeTakeOp>(builder, access.table, access.index, access.axis, access.dim,
                           access.rows, access.positions(), levels.capacities, levels.perNode,
                           access.wrap, access.ignore, stages(access), nullptr);
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  const Levels levels(access);
  return build<NodeAddOp>(builder, access.table, access.index, access.updates, access.widenF32(),
                          access.axis, access.dim, access.rows, access.positions(),
                          levels.capacities, levels.perNode, access.wrap, access.ignore,
                          stages(access), nullptr);
}

/// Each op routes for itself, within its own launches.
Cost routeCost(const Access & /*access*/) { return {}; }

Cost costOnCpus(const Access &access) {
  const Load load(access);
  const Levels levels(access);
  const bool adds = access.updates != nullptr;
  const auto nodes = static_cast<double>(levels.nodes), mates = static_cast<double>(levels.perNode);
  const auto entries = static_cast<double>(levels.mostEntries(access, adds && access.widens()));
  const double stagedRows = !stages(access) ? 0 : adds ? load.positions : load.ownRows;
  // The same rows cross the network as in a flat exchange. For each that leaves, one arrives.
  const double farShare = (load.ranks - mates) / load.peers;
  const double far =
      farShare * (exactFlowCost(access).bytesReceived + expectedRequests(access) * load.slotBytes);
  const double served = far + load.positions / nodes * load.rowBytes;
  return {.collectives = adds ? 3.0 : 4.0,
          .bytesReceived = far,
          .bytesRead = served * (mates - 1) / mates,
          .bytesCopied =
              served / mates + ((1 - 1 / nodes) * load.positions + stagedRows) * load.rowBytes,
          .steps = (adds ? 6 : 2) * load.positions,
          .workspace = (entries + stagedRows) * load.rowBytes +
                       (8 * load.positions + (adds ? 8 : 2) * entries) * load.slotBytes,
          .networkBytes = far,
          .networkMessages = 2 * (nodes - 1)};
}

Cost costOnGpus(const Access &access) {
  constexpr double idBytes = 8, headerAndNotesBytes = 8 << 10;
  const Load load(access);
  const Levels levels(access);
  const bool adds = access.updates != nullptr, isWide = adds && access.widens();
  const auto mates = static_cast<double>(levels.perNode);
  const auto entries = static_cast<double>(levels.mostEntries(access, isWide));
  const double distinct =
      load.allRows > 0 ? -std::expm1(-load.positions / load.allRows) * load.allRows : 0;
  Cost cost{.bytesReceived = distinct * (mates - 1) / mates * (load.rowBytes + idBytes),
            .bytesCopied = 2 * load.positions * load.rowBytes,
            .steps = (adds ? 2 : 1) * entries,
            .workspace =
                headerAndNotesBytes + entries * ((isWide ? 2 : 1) * load.rowBytes +
                                                 (adds ? 2 * mates + 4 : mates + 3) * idBytes),
            .launches = adds ? 9.0 : 3.0,
            .visits = 1};
  if (levels.nodes == 1)
    return cost;
  const double relayed = entries - load.positions,
               bytes = relayed * (load.rowBytes + load.slotBytes);
  return cost + Cost{.collectives = 2,
                     .bytesReceived = bytes,
                     .bytesCopied = relayed * load.rowBytes,
                     .steps = 2 * load.positions,
                     .workspace = 2 * bytes + 8 * entries * load.slotBytes,
                     .launches = adds ? 26.0 : 14.0,
                     .networkBytes = bytes,
                     .networkMessages = 2 * static_cast<double>(levels.nodes - 1)};
}

Cost opCost(const Access &access) {
  return isOnGpus(access) ? costOnGpus(access) : costOnCpus(access);
}

} // namespace

constinit const Strategy twoLevelDirect = {"direct", obstacle, routeCost,
                                           opCost,   emitRead, emitWrite};

} // namespace shardroute
