#include "Exchanges/Flow.h"

#include "shardroute/Runtime/Device/Trace.h"

#include <cstring>

namespace shardroute::runtime {

void describeBlocks(Rank &rank, Flow flow, int64_t itemBytes) {
  auto blockOf = [&](std::span<const int64_t> bounds, std::span<const int64_t> counts, int peer) {
    const int64_t count = counts.empty() ? bounds[peer + 1] - bounds[peer] : counts[peer];
    return Block{bounds[peer] * itemBytes, count * itemBytes};
  };
  for (int peer = 0; peer < rank.size(); ++peer) {
    rank.sendBlocks()[peer] = blockOf(flow.outgoing, flow.outgoingCounts, peer);
    rank.receiveBlocks()[peer] = blockOf(flow.incoming, flow.incomingCounts, peer);
  }
}

void exchangeAlong(Rank &rank, const char *name, Flow flow, int64_t itemBytes, ElementType type,
                   const void *from, void *to, Slack slack) {
  auto *received = static_cast<std::byte *>(to);
  describeBlocks(rank, slack.room.empty() ? flow : Flow{flow.outgoing, slack.room}, itemBytes);
  rank.communicator().exchange({.name = name,
                                .sendBuffer = static_cast<const std::byte *>(from),
                                .sends = rank.sendBlocks(),
                                .receiveBuffer = received,
                                .receives = rank.receiveBlocks(),
                                .arrived = slack.arrived,
                                .type = type});
  for (int peer = 0; peer < rank.size() && !slack.room.empty(); ++peer)
    if (const int64_t start = flow.incoming[peer]; start != slack.room[peer])
      std::memmove(received + start * itemBytes, received + slack.room[peer] * itemBytes,
                   (flow.incoming[peer + 1] - start) * itemBytes);
}

void fetch(Rank &rank, const MergeParams &params, Flow requests, const void *table,
           const void *places, const void *wanted, void *list, std::byte *scratch, Slack slack) {
  const int64_t served = requests.incoming.back();
  const FetchScratch layout(params, requests.outgoing.back(), served);
  std::byte *answers = scratch + layout.served, *fetched = scratch + layout.fetched;
  {
    Trace::Span span("take");
    rank.kernels().take({.outer = params.outer,
                         .rows = params.rows,
                         .count = served,
                         .rowBytes = params.rowBytes,
                         .slotBytes = params.slotBytes,
                         .wrap = true,
                         .listByEntry = true},
                        table, wanted, answers);
  }
  exchangeAlong(rank, "fetch", requests.reversed(), layout.rowBytes, params.type, answers, fetched,
                slack);
  Trace::Span span("merge");
  rank.kernels().merge(params, table, fetched, places, list);
}

void sortArrangement(Device &device, const SplitParams &params, const void *places,
                     const Arrangement &arrangement, std::byte *scratch) {
  const ArrangementLayout &layout = arrangement.layout;
  const ArrangeScratch parts(device.location().device_type, params.slotBytes, params.count,
                             arrangement.requests, arrangement.units.incoming.back());
  std::byte *memory = arrangement.memory, *remote = scratch + parts.remote;
  scratch += parts.sort;
  device.kernels().split(params, places, memory + layout.terms, remote);
  device.kernels().sort({params.count, arrangement.requests, params.slotBytes, /*wrap=*/false},
                        remote, memory + layout.askerOrder, scratch);
  device.kernels().sort({params.count + arrangement.units.incoming.back(), params.rows,
                         params.slotBytes,
                         /*wrap=*/true},
                        memory + layout.terms, memory + layout.ownerOrder, scratch);
}

OrderedAddends sendTerms(Rank &rank, const AccumulateParams &params, const Arrangement &arrangement,
                         const void *addends, std::byte *scratch, Slack slack) {
  const ArrangementLayout &layout = arrangement.layout;
  const std::byte *memory = arrangement.memory;
  const int64_t incoming = arrangement.units.incoming.back();
  const PushScratch parts(rank.device().location().device_type, params,
                          arrangement.units.outgoing.back(),
                          slack.room.empty() ? incoming : slack.room.back());
  std::byte *sent = scratch + parts.sent, *received = scratch + parts.received;
  scratch += parts.sums;
  {
    Trace::Span span("subtotal");
    AccumulateParams byRequest = params;
    byRequest.rows = arrangement.requests;
    byRequest.fresh = false;
    rank.kernels().subtotal(byRequest, addends, memory + layout.askerOrder, memory + layout.units,
                            sent, scratch);
  }
  exchangeAlong(rank, "push", arrangement.units, parts.unitBytes, params.type, sent, received,
                slack);
  return {addends,
          {received, memory + layout.terms + params.count * params.slotBytes, incoming},
          memory + layout.ownerOrder,
          scratch};
}

void push(Rank &rank, const AccumulateParams &params, const Arrangement &arrangement,
          const void *addends, void *table, std::byte *scratch, Slack slack) {
  const OrderedAddends all = sendTerms(rank, params, arrangement, addends, scratch, slack);
  // Stale units must not reach a donated table.
  if (!rank.communicator().status().ok())
    return;
  Trace::Span span("accumulate");
  AccumulateParams byRow = params;
  byRow.units = arrangement.units.incoming.back();
  byRow.count += byRow.units;
  rank.kernels().accumulate(byRow, all.list, all.received, all.order, rank.sumTarget(table),
                            all.scratch);
}

} // namespace shardroute::runtime
