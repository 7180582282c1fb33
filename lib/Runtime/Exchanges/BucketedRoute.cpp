#include "Exchanges/BucketedRoute.h"

#include <cstring>

namespace shardroute::runtime {

BucketedRoute::BucketedRoute(Rank &rank, const int64_t *tables, int64_t slotBytes, bool isBackward)
    : rank_(rank), sizes_(rank.rank(), rank.size(), tables), slotBytes_(slotBytes),
      packs_(rank.device().isHostReadable()), isBackward_(isBackward),
      layout_(rank.size(), 0, slotBytes) {}

Flow BucketedRoute::room(Measure measure) {
  const int first = measure == Measure::Requests ? 0 : 2;
  return {sizes_.outgoingBounds(measure, rank_.spareBounds(first)),
          sizes_.incomingBounds(measure, rank_.spareBounds(first + 1))};
}

std::span<int64_t> BucketedRoute::boundsAt(std::byte *memory) const {
  return {reinterpret_cast<int64_t *>(memory), static_cast<size_t>(rank_.size()) + 1};
}

Flow BucketedRoute::filled(Measure measure, std::byte *outgoingBounds, std::byte *incomingBounds) {
  return packs_ ? Flow{boundsAt(outgoingBounds), boundsAt(incomingBounds)} : room(measure);
}

Slack BucketedRoute::slack(Measure measure, std::span<const int64_t> Flow::*side) {
  if (!packs_ || !isBackward_)
    return {};
  const int unused = measure == Measure::Requests ? 2 : 0;
  return {room(measure).*side, rank_.spareBounds(unused).first(rank_.size())};
}

void BucketedRoute::bucket(const RouteParams &params, const void *index, void *places,
                           std::byte *buckets, RouteFaults *faults, void *scratch) {
  rank_.kernels().bucket({params, rank_.size(), rank_.rank()}, sizes_.rowBounds(),
                         room(Measure::Requests).outgoing, index,
                         {places, buckets + layout_.slots,
                          boundsAt(buckets + layout_.bounds).data(),
                          reinterpret_cast<int64_t *>(buckets + layout_.needed), faults},
                         scratch);
}

void BucketedRoute::ask(std::byte *buckets, std::byte *asks) {
  const Flow rooms = room(Measure::Requests);
  std::byte *wanted = asks + layout_.slots;
  if (!packs_)
    return exchangeAlong(rank_, "ask", rooms, slotBytes_, indexType(slotBytes_),
                         buckets + layout_.slots, wanted);

  // The size of each message tells the owner its count.
  std::span<int64_t> bounds = boundsAt(asks + layout_.bounds), arrived = bounds.subspan(1);
  describeBlocks(rank_, {boundsAt(buckets + layout_.bounds), rooms.incoming}, slotBytes_);
  rank_.communicator().exchange({.name = "ask",
                                 .sendBuffer = buckets + layout_.slots,
                                 .sends = rank_.sendBlocks(),
                                 .receiveBuffer = wanted,
                                 .receives = rank_.receiveBlocks(),
                                 .arrived = arrived,
                                 .type = indexType(slotBytes_)});
  if (!rank_.communicator().status().ok())
    return;
  bounds[0] = 0;
  for (int peer = 0; peer < rank_.size(); ++peer) {
    if (bounds[peer] != rooms.incoming[peer])
      std::memmove(wanted + bounds[peer] * slotBytes_, wanted + rooms.incoming[peer] * slotBytes_,
                   arrived[peer]);
    bounds[peer + 1] = bounds[peer] + arrived[peer] / slotBytes_;
  }
}

void BucketedRoute::fetch(const MergeParams &params, const void *table, const void *places,
                          std::byte *buckets, std::byte *asks, void *list, std::byte *scratch) {
  runtime::fetch(rank_, params, requests(buckets, asks), table, places, asks + layout_.slots, list,
                 scratch, slack(Measure::Requests, &Flow::outgoing));
}

Arrangement BucketedRoute::arrangementIn(std::byte *arranged, std::byte *buckets, bool widens) {
  const ArrangementLayout layout(sizes_, widens, slotBytes_);
  return {layout, arranged, packs_ ? boundsAt(buckets + layout_.bounds).back() : sizes_.outgoing(),
          filled(unitsMeasure(widens), arranged + layout.outgoingBounds,
                 arranged + layout.incomingBounds)};
}

void BucketedRoute::arrange(const ArrangeParams &params, const void *places, std::byte *buckets,
                            std::byte *asks, std::byte *arranged, std::byte *scratch) {
  const Arrangement arrangement = arrangementIn(arranged, buckets, params.widens);
  const ArrangementLayout &layout = arrangement.layout;
  const Flow asked = requests(buckets, asks);
  const Flow units = room(unitsMeasure(params.widens));
  const ExpandParams expand{slotBytes_, params.widens};
  Device &device = rank_.device();
  device.kernels().expand(expand, asked.outgoing, units.outgoing, buckets + layout_.slots,
                          {.units = arranged + layout.units,
                           .packedBounds = boundsAt(arranged + layout.outgoingBounds).data()},
                          scratch);
  device.kernels().expand(expand, asked.incoming, units.incoming, asks + layout_.slots,
                          {.terms = arranged + layout.terms + sizes_.positions() * slotBytes_,
                           .packedBounds = boundsAt(arranged + layout.incomingBounds).data()},
                          scratch);
  sortArrangement(
      device, {sizes_.ownRows(), sizes_.outgoing(), sizes_.positions(), slotBytes_, params.wrap},
      places, arrangement, scratch);
}

void BucketedRoute::push(const AccumulateParams &params, void *table, std::byte *buckets,
                         std::byte *arranged, const void *addends, std::byte *scratch) {
  const bool widened = widens(params.type, params.widenF32);
  runtime::push(rank_, params, arrangementIn(arranged, buckets, widened), addends, table, scratch,
                slack(unitsMeasure(widened), &Flow::incoming));
}

Flow BucketedRoute::requests(std::byte *buckets, std::byte *asks) {
  return filled(Measure::Requests, buckets + layout_.bounds, asks + layout_.bounds);
}

void BucketedRoute::answer(int64_t itemBytes, ElementType type, std::byte *buckets, std::byte *asks,
                           const void *answers, void *returned) {
  exchangeAlong(rank_, "fetch", requests(buckets, asks).reversed(), itemBytes, type, answers,
                returned);
}

OrderedAddends BucketedRoute::sendTerms(const AccumulateParams &params, std::byte *buckets,
                                        std::byte *arranged, const void *addends,
                                        std::byte *scratch) {
  return runtime::sendTerms(rank_, params,
                            arrangementIn(arranged, buckets, widens(params.type, params.widenF32)),
                            addends, scratch);
}

} // namespace shardroute::runtime
