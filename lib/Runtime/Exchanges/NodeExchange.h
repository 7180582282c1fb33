// Gathers and adds in two levels. A rank sends one bucket to each other node, to the rank that has
// its own place there. Those form its rail. Each rank then serves its own entries, and those that
// were sent to it, through the memory of its node.
#pragma once

#include "Exchanges/BucketedRoute.h"
#include "Exchanges/Visits.h"
#include "Faults/BucketGauges.h"
#include "shardroute/Runtime/Exchanges/NodeRoutes.h"

namespace shardroute::runtime {

/// One rank's place in both levels, and the memory of the route along its rail. On one node, that
/// has no room for anything.
struct Levels : PartOffsets {
  Levels(DLDeviceType device, const NodeRoute &route, int64_t rank, int64_t ranks,
         const int64_t *tables)
      : bounds(tables, route.perNode + 1), railTables(tables + bounds.size()),
        rail(rank / route.perNode, ranks / route.perNode, railTables), hasRail(rail.ranks() > 1),
        slotBytes(route.index.route.slotBytes), outgoing(hasRail ? rail.outgoing() : 0),
        incoming(hasRail ? rail.incoming() : 0) {
    if (!hasRail)
      return;
    places = add(rail.positions() * slotBytes);
    faults = add(sizeof(RouteFaults));
    buckets = add(RequestsLayout(rail.ranks(), outgoing, slotBytes).bytes());
    asks = add(RequestsLayout(rail.ranks(), incoming, slotBytes).bytes());
    bucketWorkBytes = scratchBytes(device, BucketParams{route.index.route, rail.ranks()});
  }

  /// Those of the mates' rows.
  std::span<const int64_t> bounds;
  const int64_t *railTables;
  BucketSizes rail;
  bool hasRail;
  int64_t slotBytes, outgoing, incoming;
  int64_t places = 0, faults = 0, buckets = 0, asks = 0, bucketWorkBytes = 0;
};

/// All is collective over `group`.
struct NodeExchange {
  void takeOnGpus(const NodeTakeParams &params, const void *table, const void *index, void *list,
                  std::byte *scratch) const;
  void addOnGpus(const NodeAddParams &params, void *table, const void *index, const void *addends,
                 std::byte *scratch) const;
  void takeOnCpus(const NodeTakeParams &params, const void *table, const void *index, void *list,
                  std::byte *scratch) const;
  void addOnCpus(const NodeAddParams &params, void *table, const void *index, const void *addends,
                 std::byte *scratch) const;

  /// Puts the positions of other nodes into buckets, reports what is wrong with them, and sends
  /// them.
  BucketedRoute askOtherNodes(const NodeRoute &params, const Levels &levels, const void *index,
                              std::byte *scratch, std::byte *work) const;

  Rank &group;
  Visits &visits;
  BucketGauges &gauges;
  /// Those that follow the parameters.
  const int64_t *tables;
  /// The rank's handle for the site in the parameters.
  int64_t site;
  /// As in `Staging`.
  bool mayAllocate;
};

} // namespace shardroute::runtime
