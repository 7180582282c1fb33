// On CPUs, the ranks of a node read each other's memory in place, and only the filled part of a
// bucket crosses the network. There is always a rail, since one node needs only Peers.h.

#include "Exchanges/NodeExchange.h"
#include "Exchanges/PeerVisit.h"

namespace shardroute::runtime {
namespace {

struct TakeLayout : Levels {
  TakeLayout(const NodeTakeParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(kDLCPU, params.route, rank, ranks, tables),
        unitBytes(params.outer * params.rowBytes), partCount(params.route.perNode + rail.ranks()),
        parts(add(partCount * int64_t{sizeof(TablePart)})),
        partBounds(add((partCount + 1) * int64_t{sizeof(int64_t)})),
        nearSlots(add(rail.positions() * slotBytes)), farSlots(add(rail.positions() * slotBytes)),
        answers(add(incoming * unitBytes)), returned(add(rail.outgoingOn(kDLCPU) * unitBytes)),
        visit(add(PeerScratch(params.route.perNode, params.route.stagingBytes).bytes())),
        work(addLast(bucketWorkBytes)) {}

  /// The parts are the mates' tables, and then what each node has returned.
  int64_t unitBytes, partCount, parts, partBounds;
  int64_t nearSlots, farSlots, answers, returned, visit, work;
};

/// Where a rank's terms lie, counted from this very struct, since mates map it elsewhere.
struct Offer {
  int64_t order, units, terms;
  int64_t listed, unitCount;
};

struct AddLayout : Levels {
  AddLayout(const NodeAddParams &params, int64_t rank, int64_t ranks, const int64_t *tables)
      : Levels(kDLCPU, params.route, rank, ranks, tables),
        isWide(widens(params.sum.type, params.sum.widenF32)), offer(add(sizeof(Offer))),
        received(add(params.route.perNode * int64_t{sizeof(ReceivedUnits)})),
        arranged(add(ArrangementLayout(rail, isWide, slotBytes).bytes())),
        visit(add(PeerScratch(params.route.perNode, params.route.stagingBytes).bytes())) {
    const Measure measure = unitsMeasure(isWide);
    const int64_t units = rail.incoming(measure);
    work = addLast(std::max(
        {bucketWorkBytes,
         ArrangeScratch(kDLCPU, slotBytes, params.sum.count, std::max(outgoing, incoming), units)
             .bytes(),
         PushScratch(kDLCPU, params.sum, rail.outgoingOn(kDLCPU, measure), units).bytes()}));
  }

  bool isWide;
  int64_t offer, received, arranged, visit, work = 0;
};

/// Reads the rows that each node has asked for, as one list [outer, request, row] for each. Gives
/// the bytes that came from mates.
int64_t readForOtherNodes(Rank &mates, RowsParams rows, const PartedTable &table,
                          std::span<const int64_t> asked, const std::byte *slots,
                          std::byte *answers) {
  int64_t bytes = 0;
  for (size_t node = 0; node + 1 < asked.size(); ++node) {
    rows.count = asked[node + 1] - asked[node];
    bytes += mates.kernels().takeFromParts(rows, table, slots + asked[node] * rows.slotBytes,
                                           answers + asked[node] * rows.outer * rows.rowBytes);
  }
  if (auto logger = ReadLogger::ifWanted(mates))
    logger->addRows(table.bounds, rows.outer * rows.rowBytes, slots, rows.slotBytes,
                    {0, asked.back()}, rows.wrap);
  return bytes;
}

/// Those of the slots that are no filler, which is the only negative one.
int64_t countNamed(const std::byte *slots, int64_t slotBytes, int64_t count) {
  auto among = [&](const auto *typed) {
    return std::count_if(typed, typed + count, [](auto slot) { return slot >= 0; });
  };
  return slotBytes == 4 ? among(reinterpret_cast<const int32_t *>(slots))
                        : among(reinterpret_cast<const int64_t *>(slots));
}

/// Fills the list from the mates' tables and from what has come back. Gives the bytes of the
/// former.
int64_t readForSelf(Rank &mates, const NodeTakeParams &params, const TakeLayout &layout,
                    std::span<const int64_t> sent, std::byte *scratch, void *list) {
  auto *parts = reinterpret_cast<TablePart *>(scratch + layout.parts);
  auto *bounds = reinterpret_cast<int64_t *>(scratch + layout.partBounds);
  const int64_t nodeRows = layout.bounds.back(), count = layout.rail.positions();
  std::ranges::copy(layout.bounds, bounds);
  for (int64_t node = 0; node < layout.rail.ranks(); ++node) {
    parts[mates.size() + node] = {scratch + layout.returned + sent[node] * layout.unitBytes,
                                  (sent[node + 1] - sent[node]) * params.rowBytes, params.rowBytes};
    bounds[mates.size() + node] = nodeRows + sent[node];
  }
  // Negative places count from the end of all the room.
  bounds[layout.partCount] = nodeRows + layout.outgoing;
  const bool wrap = params.route.index.wrap;
  const int64_t foreignBytes = mates.kernels().takeFromParts(
      {params.outer, bounds[layout.partCount], count, params.rowBytes, layout.slotBytes, wrap},
      {parts, bounds, layout.partCount, mates.rank()}, scratch + layout.places, list);

  std::byte *near = scratch + layout.nearSlots, *far = scratch + layout.farSlots;
  mates.kernels().split({nodeRows, layout.outgoing, count, layout.slotBytes, wrap},
                        scratch + layout.places, near, far);
  if (auto logger = ReadLogger::ifWanted(mates))
    logger->addRows(bounds, layout.unitBytes, near, layout.slotBytes, {0, count}, /*wrap=*/false);
  return foreignBytes - countNamed(far, layout.slotBytes, count) * layout.unitBytes;
}

/// Describes what each mate offers. Says whether all could share it.
bool findOffers(const PeerVisit &visit, int mates, int64_t unitBytes, ReceivedUnits *received) {
  for (int mate = 0; mate < mates; ++mate) {
    const auto [list, start] = visit.exposureOf(mate);
    const auto *offer = reinterpret_cast<const Offer *>(start);
    if (!offer || (!list && offer->listed * unitBytes > 0))
      return false;
    received[mate] = {start + offer->units, start + offer->terms, offer->unitCount};
    visit.addends()[mate] = {.order = start + offer->order,
                             .list = list,
                             .count = offer->listed + offer->unitCount,
                             .rank = mate};
  }
  return true;
}

} // namespace

NodeMemory cpuNodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables) {
  return {TakeLayout(params, rank, ranks, tables).bytes()};
}

NodeMemory cpuNodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables) {
  return {AddLayout(params, rank, ranks, tables).bytes()};
}

// Nothing may block within a visit, so the answers travel between two.
void NodeExchange::takeOnCpus(const NodeTakeParams &params, const void *table, const void *index,
                              void *list, std::byte *scratch) const {
  const TakeLayout layout(params, group.rank(), group.size(), tables);
  BucketedRoute route = askOtherNodes(params.route, layout, index, scratch, scratch + layout.work);
  std::byte *buckets = scratch + layout.buckets, *asks = scratch + layout.asks;

  Rank &mates = group.mates(static_cast<int>(params.route.perNode));
  PeerVisit visit(mates, "node_take", params.route.stagingBytes,
                  {scratch + layout.visit, mayAllocate});
  const int64_t ownRows = layout.bounds[mates.rank() + 1] - layout.bounds[mates.rank()];
  const std::byte *shared =
      visit.share("a table", static_cast<const std::byte *>(table), ownRows * layout.unitBytes);
  auto *parts = reinterpret_cast<TablePart *>(scratch + layout.parts);
  auto withTables = [&](auto read) {
    if (visit.begin({shared}))
      visit.end(visit.findParts(params.outer, params.rowBytes, layout.bounds.data(), parts) ? read()
                                                                                            : 0);
    return group.communicator().status().ok();
  };

  const bool isAnswered = withTables([&] {
    return readForOtherNodes(
        mates,
        {params.outer, layout.bounds.back(), 0, params.rowBytes, layout.slotBytes, /*wrap=*/true},
        {parts, layout.bounds.data(), mates.size(), mates.rank()},
        route.requests(buckets, asks).incoming,
        asks + RequestsLayout(layout.rail.ranks(), 0, layout.slotBytes).slots,
        scratch + layout.answers);
  });
  if (!isAnswered)
    return;
  route.answer(layout.unitBytes, params.type, buckets, asks, scratch + layout.answers,
               scratch + layout.returned);
  withTables([&] {
    return readForSelf(mates, params, layout, route.requests(buckets, asks).outgoing, scratch,
                       list);
  });
}

void NodeExchange::addOnCpus(const NodeAddParams &params, void *table, const void *index,
                             const void *addends, std::byte *scratch) const {
  const AddLayout layout(params, group.rank(), group.size(), tables);
  const AccumulateParams &sum = params.sum;
  std::byte *work = scratch + layout.work, *buckets = scratch + layout.buckets,
            *arranged = scratch + layout.arranged, *start = scratch + layout.offer;
  BucketedRoute route = askOtherNodes(params.route, layout, index, scratch, work);
  if (!group.communicator().status().ok())
    return;
  route.arrange({layout.slotBytes, params.route.index.wrap, layout.isWide}, scratch + layout.places,
                buckets, scratch + layout.asks, arranged, work);
  const OrderedAddends own = route.sendTerms(sum, buckets, arranged, addends, work);
  auto offsetOf = [&](const void *part) { return static_cast<const std::byte *>(part) - start; };
  new (start) Offer{offsetOf(own.order), offsetOf(own.received.units), offsetOf(own.received.terms),
                    sum.count, own.received.count};

  Rank &mates = group.mates(static_cast<int>(params.route.perNode));
  PeerVisit visit(mates, "node_add", params.route.stagingBytes,
                  {scratch + layout.visit, mayAllocate});
  const int64_t unitBytes = sum.outer * sum.width * byteWidth(sum.type);
  if (!visit.begin({visit.share("a tensor to add", static_cast<const std::byte *>(addends),
                                sum.count * unitBytes),
                    start}))
    return;
  auto *received = reinterpret_cast<ReceivedUnits *>(scratch + layout.received);
  if (!findOffers(visit, mates.size(), unitBytes, received))
    return visit.end(0);
  mates.kernels().accumulateParts(sum, visit.addends().data(), received, mates.size(),
                                  layout.bounds[mates.rank()], mates.sumTarget(table));
  const int64_t entryBytes = unitBytes + 2 * sum.slotBytes;
  if (auto logger = ReadLogger::ifWanted(mates))
    logger->addPulled(visit.addends(), entryBytes);
  visit.end(visit.countPulled() * entryBytes);
}

} // namespace shardroute::runtime
