// On GPUs, a rank serves its own entries and those of its rail in one visit to the windows.

#include "Exchanges/NodeExchange.h"
#include "Kernels/Nodes/Scratch.h"

namespace shardroute::runtime {
namespace {

struct TakeLayout : Levels {
  TakeLayout(const NodeTakeParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(kDLCUDA, params.route, rank, ranks, tables),
        visit{params.route.index, incoming, params.route.room, params.outer, params.rowBytes},
        unitBytes(params.outer * params.rowBytes), answers(add(incoming * unitBytes)),
        returned(add(outgoing * unitBytes)),
        work(addLast(std::max(bucketWorkBytes, cuda::TakeScratch(visit).bytes()))) {}

  TakeVisit visit;
  int64_t unitBytes, answers, returned, work;
};

struct AddLayout : Levels {
  AddLayout(const NodeAddParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(kDLCUDA, params.route, rank, ranks, tables),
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

} // namespace

NodeMemory gpuNodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables) {
  const TakeLayout layout(params, rank, ranks, tables);
  return {layout.bytes(), cuda::TakeWindow(layout.visit, params.route.perNode).bytes(),
          cuda::ClearedLayout(params.route.room).bytes()};
}

NodeMemory gpuNodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables) {
  const AddLayout layout(params, rank, ranks, tables);
  return {layout.bytes(), cuda::AddWindow(layout.visit).bytes(), cuda::ClearedLayout(0).bytes()};
}

void NodeExchange::takeOnGpus(const NodeTakeParams &params, const void *table, const void *index,
                              void *list, std::byte *scratch) const {
  constexpr const char *name = "node_take";
  const TakeLayout layout(params, group.rank(), group.size(), tables);
  const auto perNode = static_cast<int>(params.route.perNode);
  std::byte *work = scratch + layout.work, *relayed = nullptr;
  TakeVisit visit = layout.visit;
  visit.index.site = site;
  std::optional<BucketedRoute> route;
  if (layout.hasRail) {
    route.emplace(askOtherNodes(params.route, layout, index, scratch, work));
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
  const Tally tally = visits.begin(group, name, perNode, /*continues=*/layout.hasRail);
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
    route->answer(layout.unitBytes, params.type, scratch + layout.buckets, scratch + layout.asks,
                  answers, returned);
  }
  kernels.collectRows(visit, mates, layout.bounds, /*forRelay=*/false, table, returned, work, list);
}

void NodeExchange::addOnGpus(const NodeAddParams &params, void *table, const void *index,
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
    BucketedRoute route = askOtherNodes(params.route, layout, index, scratch, work);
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
  const Tally tally = visits.begin(group, name, perNode, /*continues=*/layout.hasRail);
  std::byte *own = scratch + layout.ofVisit;
  const cuda::AddScratch parts(visit, perNode);
  kernels.offerTerms(visit, mates, layout.bounds, index, ordered, visits.cleared(), own,
                     group.statusWord());
  memory.barrier(mates,
                 {name, signature, notesAt(own + parts.outgoing), notesAt(own + parts.incoming)});
  kernels.addTerms(visit, mates, layout.bounds, group.sumTarget(table), own, tally);
  memory.barrier(mates, {name, signature});
}

} // namespace shardroute::runtime
