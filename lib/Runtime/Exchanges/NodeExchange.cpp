#include "Exchanges/NodeExchange.h"

namespace shardroute::runtime {

BucketedRoute NodeExchange::askOtherNodes(const NodeRoute &params, const Levels &levels,
                                          const void *index, std::byte *scratch,
                                          std::byte *work) const {
  const RouteParams &positions = params.index.route;
  BucketedRoute route(group.rail(static_cast<int>(params.perNode)), levels.railTables,
                      levels.slotBytes);
  auto *faults = reinterpret_cast<RouteFaults *>(scratch + levels.faults);
  route.bucket(positions, index, scratch + levels.places, scratch + levels.buckets, faults, work);
  group.kernels().check({params.index.wrap, positions.extent, site}, faults, group.statusWord());
  // A factor counts even shares among the nodes, but a site knows only the ranks of its group.
  CapacityParams buckets{levels.rail.capacity(), positions.count * params.perNode,
                         params.index.site};
  int64_t *peak = gauges.peakFor(buckets, group.size());
  buckets.site = site;
  const std::byte *needed =
      scratch + levels.buckets + RequestsLayout(levels.rail.ranks(), 0, 0).needed;
  group.kernels().checkCapacity(buckets, reinterpret_cast<const int64_t *>(needed), peak,
                                group.statusWord());
  route.ask(scratch + levels.buckets, scratch + levels.asks);
  return route;
}

} // namespace shardroute::runtime
