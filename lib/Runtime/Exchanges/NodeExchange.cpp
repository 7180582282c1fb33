#include "Exchanges/NodeExchange.h"

#include "Exchanges/BucketedRoute.h"
#include "Kernels/Nodes/Scratch.h"
#include "shardroute/Runtime/Exchanges/NodeRoutes.h"

namespace shardroute::runtime {
namespace {

/// One rank's place in both levels, and the memory of the route along its rail. On one node, that
/// has no room for anything.
struct Levels : PartOffsets {
  Levels(const NodeRoute &route, int64_t rank, int64_t ranks, const int64_t *tables)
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
    bucketWorkBytes = scratchBytes(kDLCUDA, BucketParams{route.index.route, rail.ranks()});
  }

  /// Those of the mates' rows.
  std::span<const int64_t> bounds;
  const int64_t *railTables;
  BucketSizes rail;
  bool hasRail;
  int64_t slotBytes, outgoing, incoming;
  int64_t places = 0, faults = 0, buckets = 0, asks = 0, bucketWorkBytes = 0;
};

struct TakeLayout : Levels {
  TakeLayout(const NodeTakeParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(params.route, rank, ranks, tables),
        visit{params.route.index, incoming, params.route.room, params.outer, params.rowBytes},
        unitBytes(params.outer * params.rowBytes), answers(add(incoming * unitBytes)),
        returned(add(outgoing * unitBytes)),
        work(addLast(std::max(bucketWorkBytes, cuda::TakeScratch(visit).bytes()))) {}

  TakeVisit visit;
  int64_t unitBytes, answers, returned, work;
};

struct AddLayout : Levels {
  AddLayout(const NodeAddParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(params.route, rank, ranks, tables),
        visit{params.route.index, params.sum, params.route.room} {
    const AccumulateParams &sum = params.sum;
    const bool isWide = widens(sum.type, sum.widenF32);
    int64_t workBytes = 0;
    if (hasRail) {
      const int64_t units = visit.sum.units = rail.incoming(unitsMeasure(isWide));
      visit.sum.count += units;
      order = add(ArrangementLayout(rail, isWide, slotBytes).bytes());
      workBytes = std::max(
          {bucketWorkBytes,
           ArrangeScratch(kDLCUDA, slotBytes, sum.count, std::max(outgoing, incoming), units)
               .bytes(),
           PushScratch(kDLCUDA, sum, rail.outgoing(unitsMeasure(isWide)), units).bytes()});
    } else {
      order = add(2 * sum.count * slotBytes);
      workBytes = std::max(scratchBytes(kDLCUDA, SortParams{sum.count, 0, slotBytes}),
                           scratchBytes(kDLCUDA, sum));
    }
    ofVisit = add(cuda::AddScratch(visit, params.route.perNode).bytes());
    work = addLast(workBytes);
  }

  AddVisit visit;
  int64_t order = 0, ofVisit = 0, work = 0;
};

/// Puts the positions of other nodes into buckets, reports what is wrong with them, and sends them.
BucketedRoute askOtherNodes(const NodeExchange &exchange, const NodeRoute &params,
                            const Levels &levels, const void *index, std::byte *scratch,
                            std::byte *work) {
  Rank &group = exchange.group;
  const RouteParams &positions = params.index.route;
  BucketedRoute route(group.rail(static_cast<int>(params.perNode)), levels.railTables,
                      levels.slotBytes);
  auto *faults = reinterpret_cast<RouteFaults *>(scratch + levels.faults);
  route.bucket(positions, index, scratch + levels.places, scratch + levels.buckets, faults, work);
  group.kernels().check({params.index.wrap, positions.extent, exchange.site}, faults,
                        group.statusWord());
  // A factor counts even shares among the nodes, but a site knows only the ranks of its group.
  CapacityParams buckets{levels.rail.capacity(), positions.count * params.perNode,
                         params.index.site};
  int64_t *peak = exchange.gauges.peakFor(buckets, group.size());
  buckets.site = exchange.site;
  const std::byte *needed =
      scratch + levels.buckets + RequestsLayout(levels.rail.ranks(), 0, 0).needed;
  group.kernels().checkCapacity(buckets, reinterpret_cast<const int64_t *>(needed), peak,
                                group.statusWord());
  route.ask(scratch + levels.buckets, scratch + levels.asks);
  return route;
}

} // namespace

NodeMemory nodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                      const int64_t *tables) {
  const TakeLayout layout(params, rank, ranks, tables);
  return {layout.bytes(), cuda::TakeWindow(layout.visit, params.route.perNode).bytes(),
          cuda::ClearedLayout(params.route.room).bytes()};
}

NodeMemory nodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                      const int64_t *tables) {
  const AddLayout layout(params, rank, ranks, tables);
  return {layout.bytes(), cuda::AddWindow(layout.visit).bytes(), cuda::ClearedLayout(0).bytes()};
}

void NodeExchange::take(const NodeTakeParams &params, const void *table, const void *index,
                        void *list, std::byte *scratch) const {
  constexpr const char *name = "node_take";
  const TakeLayout layout(params, group.rank(), group.size(), tables);
  const auto perNode = static_cast<int>(params.route.perNode);
  std::byte *work = scratch + layout.work, *relayed = nullptr;
  TakeVisit visit = layout.visit;
  visit.index.site = site;
  std::optional<BucketedRoute> route;
  if (layout.hasRail) {
    route.emplace(askOtherNodes(*this, params.route, layout, index, scratch, work));
    const int64_t bytes = layout.slotBytes;
    visit.index = {{visit.index.route.count, bytes, bytes, layout.bounds.back() + layout.outgoing},
                   visit.index.wrap};
    index = scratch + layout.places;
    relayed = scratch + layout.asks + RequestsLayout(layout.rail.ranks(), 0, bytes).slots;
  }

  Kernels &kernels = group.kernels();
  PeerMemory &memory = **group.communicator().peerMemory();
  const Mates mates = matesIn(group, perNode);
  const uint64_t signature = signatureOf({0, perNode, visit.room, visit.outer, visit.rowBytes});
  int64_t *tally = visits.begin(group, name, perNode, /*continues=*/layout.hasRail);
  kernels.claimRows(visit, mates, layout.bounds, index, relayed, visits.cleared(), work);
  memory.barrier(mates, {name, signature, notesAt(visits.cleared() + cuda::ClearedLayout(0).notes),
                         notesAt(work + cuda::TakeScratch(visit).incoming)});
  kernels.serveRows(visit, mates, layout.bounds, index, table, visits.cleared(), work, tally,
                    group.statusWord());
  memory.barrier(mates, {name, signature});

  std::byte *answers = scratch + layout.answers, *returned = scratch + layout.returned;
  if (route) {
    kernels.collectRows(visit, mates, layout.bounds, /*forRelay=*/true, table, nullptr, work,
                        answers);
    route->answer(layout.unitBytes, params.type, answers, returned);
  }
  kernels.collectRows(visit, mates, layout.bounds, /*forRelay=*/false, table, returned, work, list);
}

void NodeExchange::add(const NodeAddParams &params, void *table, const void *index,
                       const void *addends, std::byte *scratch) const {
  constexpr const char *name = "node_add";
  const AddLayout layout(params, group.rank(), group.size(), tables);
  const auto perNode = static_cast<int>(params.route.perNode);
  const AccumulateParams &sum = params.sum;
  std::byte *work = scratch + layout.work, *order = scratch + layout.order;
  Kernels &kernels = group.kernels();
  AddVisit visit = layout.visit;
  visit.index.site = layout.hasRail ? 0 : site;
  OrderedAddends ordered{addends, {}, order, work};
  if (layout.hasRail) {
    BucketedRoute route = askOtherNodes(*this, params.route, layout, index, scratch, work);
    route.arrange({layout.slotBytes, visit.index.wrap, widens(sum.type, sum.widenF32)},
                  scratch + layout.places, scratch + layout.buckets, scratch + layout.asks, order,
                  work);
    ordered = route.sendTerms(sum, scratch + layout.buckets, order, addends, work);
  } else {
    kernels.sortPositions(visit.index, index, order, visits.cleared(), work);
  }

  PeerMemory &memory = **group.communicator().peerMemory();
  const Mates mates = matesIn(group, perNode);
  const uint64_t signature = signatureOf(
      {1, perNode, visit.room, sum.outer, sum.width, static_cast<int64_t>(sum.type), sum.widenF32});
  int64_t *tally = visits.begin(group, name, perNode, /*continues=*/layout.hasRail);
  std::byte *own = scratch + layout.ofVisit;
  const cuda::AddScratch parts(visit, perNode);
  kernels.offerTerms(visit, mates, layout.bounds, index, ordered, visits.cleared(), own,
                     group.statusWord());
  memory.barrier(mates,
                 {name, signature, notesAt(own + parts.outgoing), notesAt(own + parts.incoming)});
  kernels.addTerms(visit, mates, layout.bounds, table, own, tally);
  memory.barrier(mates, {name, signature});
}

} // namespace shardroute::runtime
