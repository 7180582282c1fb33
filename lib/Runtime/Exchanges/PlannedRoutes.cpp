// Routes are made by the CPU's kernels whatever the device, because those pack their buckets, and
// the host has to learn the sizes anyway.

#include "Exchanges/PlannedRoutes.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <utility>

namespace shardroute::runtime {

Arrangement PlannedRoutes::Route::arrangementOf(const Arranged &memory) const {
  return {{std::ssize(requests.outgoing) - 1, split.count, requests.outgoing.back(),
           memory.units.incoming.back(), split.slotBytes},
          memory.memory.get(),
          requests.outgoing.back(),
          memory.units.flow()};
}

Result<Buffer> PlannedRoutes::hold(int64_t bytes) {
  if (bytes > limitBytes_ - heldBytes_)
    return Status(StatusCode::OutOfMemory,
                  concat("the planned routes need a workspace of ", heldBytes_ + bytes,
                         " bytes or more, but the limit is ", limitBytes_));
  heldBytes_ += bytes;
  return rank_.device().allocate(bytes);
}

Status PlannedRoutes::reserveScratch(int64_t bytes) {
  if (scratch_ && bytes <= scratchBytes_)
    return {};
  SHARDROUTE_TRY(rank_.communicator().drain());
  scratch_.reset();
  heldBytes_ -= std::exchange(scratchBytes_, bytes);
  SHARDROUTE_TRY_VALUE(memory, hold(bytes));
  scratch_ = std::move(memory);
  // This maps the pages before the first call.
  rank_.device().fill({bytes, 1, 0xff}, scratch_.get());
  return {};
}

void PlannedRoutes::plan(Rank &group, int64_t number, const RouteParams &params,
                         const int64_t *tables, const void *index, void *places,
                         RouteFaults *faults) {
  if (!status_.ok())
    return;
  Route &made = routes_[number];
  made.group = &group;
  status_ = rank_.agree(
      "plan", route(made, params, {group.rank(), group.size(), tables}, index, places, faults));
  if (status_.ok())
    status_ = sendRequests(made);
}

Status PlannedRoutes::route(Route &route, const RouteParams &params, const BucketSizes &sizes,
                            const void *index, void *places, RouteFaults *faults) {
  Rank &group = *route.group;
  const BucketParams bucket{params, group.size(), group.rank()};
  const int64_t placesBytes = params.count * params.slotBytes;
  PartOffsets parts;
  const int64_t indexAt = parts.add(params.count * params.indexBytes);
  const int64_t placesAt = parts.add(placesBytes), askedAt = parts.add(placesBytes);
  const int64_t scratchAt = parts.add(scratchBytes(kDLCPU, bucket));
  const std::unique_ptr<Device> cpu = makeCpuDevice();
  SHARDROUTE_TRY_VALUE(memory, cpu->allocate(parts.bytes()));
  std::byte *host = memory.get();

  Device &device = rank_.device();
  // A download waits for earlier exchanges too, but without a time-out.
  SHARDROUTE_TRY(rank_.communicator().drain());
  SHARDROUTE_TRY(device.download(host + indexAt, index, params.count * params.indexBytes));
  route.split = {sizes.ownRows(), sizes.outgoing(), params.count, params.slotBytes};
  route.requests.outgoing.resize(group.size() + 1);
  RouteFaults found{};
  int64_t needed = 0;
  cpu->kernels().bucket(
      bucket, sizes.rowBounds(), sizes.outgoingBounds(Measure::Requests, group.spareBounds(0)),
      host + indexAt,
      {host + placesAt, host + askedAt, route.requests.outgoing.data(), &needed, &found},
      host + scratchAt);

  const int64_t askedBytes = route.requests.outgoing.back() * params.slotBytes;
  SHARDROUTE_TRY_VALUE(asked, hold(askedBytes));
  route.asked = std::move(asked);
  SHARDROUTE_TRY(device.upload(route.asked.get(), host + askedAt, askedBytes));
  SHARDROUTE_TRY(device.upload(places, host + placesAt, placesBytes));
  return device.upload(faults, &found, sizeof(found));
}

Status PlannedRoutes::sendRequests(Route &route) {
  const std::vector<int64_t> &outgoing = route.requests.outgoing;
  Rank &group = *route.group;
  std::vector<int64_t> counts(group.size());
  for (int peer = 0; peer < group.size(); ++peer)
    counts[peer] = outgoing[peer + 1] - outgoing[peer];
  SHARDROUTE_TRY_VALUE(theirs, group.tradeWords("plan", counts));
  route.requests.incoming = boundsOf(theirs);

  const int64_t slotBytes = route.split.slotBytes;
  SHARDROUTE_TRY_VALUE(wanted,
                       rank_.agree("plan", hold(route.requests.incoming.back() * slotBytes)));
  route.wanted = std::move(wanted);
  exchangeAlong(group, "plan", route.requests.flow(), slotBytes, indexType(slotBytes),
                route.asked.get(), route.wanted.get());
  return rank_.communicator().drain();
}

void PlannedRoutes::reserveFetch(int64_t number, const MergeParams &params) {
  if (!status_.ok())
    return;
  const Bounds &requests = routes_.at(number).requests;
  status_ = rank_.agree(
      "plan",
      reserveScratch(
          FetchScratch(params, requests.outgoing.back(), requests.incoming.back()).bytes()));
}

Result<PlannedRoutes::Arranged>
PlannedRoutes::arrange(const Route &route, const ArrangeParams &params, const void *places) {
  const Bounds &requests = route.requests;
  const int64_t asked = requests.outgoing.back(), wanted = requests.incoming.back();
  const int64_t slotBytes = params.slotBytes;
  PartOffsets parts;
  const int64_t askedAt = parts.add(asked * slotBytes), unitsAt = parts.add(asked * slotBytes);
  const int64_t wantedAt = parts.add(wanted * slotBytes);
  const int64_t termsAt = parts.add(2 * wanted * slotBytes);
  const std::unique_ptr<Device> cpu = makeCpuDevice();
  SHARDROUTE_TRY_VALUE(hostMemory, cpu->allocate(parts.bytes()));
  std::byte *host = hostMemory.get();

  Device &device = rank_.device();
  SHARDROUTE_TRY(rank_.communicator().drain());
  SHARDROUTE_TRY(device.download(host + askedAt, route.asked.get(), asked * slotBytes));
  SHARDROUTE_TRY(device.download(host + wantedAt, route.wanted.get(), wanted * slotBytes));
  Arranged arranged{.units = requests};
  const ExpandParams expand{slotBytes, params.widens};
  cpu->kernels().expand(expand, requests.outgoing, {}, host + askedAt,
                        {.units = host + unitsAt, .packedBounds = arranged.units.outgoing.data()},
                        nullptr);
  cpu->kernels().expand(expand, requests.incoming, {}, host + wantedAt,
                        {.terms = host + termsAt, .packedBounds = arranged.units.incoming.data()},
                        nullptr);

  const int64_t positions = route.split.count, terms = arranged.units.incoming.back();
  const ArrangementLayout layout = route.arrangementOf(arranged).layout;
  SHARDROUTE_TRY_VALUE(memory, hold(layout.bytes()));
  arranged.memory = std::move(memory);
  SHARDROUTE_TRY(
      device.upload(arranged.memory.get() + layout.units, host + unitsAt, asked * slotBytes));
  SHARDROUTE_TRY(device.upload(arranged.memory.get() + layout.terms + positions * slotBytes,
                               host + termsAt, terms * slotBytes));
  SHARDROUTE_TRY_VALUE(scratch,
                       device.allocate(ArrangeScratch(device.location().device_type,
                                                      params.slotBytes, positions, 0, terms)
                                           .bytes()));
  SplitParams split = route.split;
  split.wrap = params.wrap;
  sortArrangement(device, split, places, route.arrangementOf(arranged), scratch.get());
  SHARDROUTE_TRY(rank_.communicator().drain());
  return arranged;
}

void PlannedRoutes::reservePush(int64_t number, const AccumulateParams &params, bool wrap,
                                const void *places) {
  if (!status_.ok())
    return;
  auto reserve = [&]() -> Status {
    Route &route = routes_.at(number);
    const bool wide = widens(params.type, params.widenF32);
    std::optional<Arranged> &arranged = route.arranged[wrap][wide];
    if (!arranged) {
      SHARDROUTE_TRY_VALUE(made, arrange(route, {params.slotBytes, wrap, wide}, places));
      arranged = std::move(made);
    }
    return reserveScratch(PushScratch(rank_.device().location().device_type, params,
                                      arranged->units.outgoing.back(),
                                      arranged->units.incoming.back())
                              .bytes());
  };
  status_ = rank_.agree("plan", reserve());
}

void PlannedRoutes::fetch(int64_t number, const MergeParams &params, const void *table,
                          const void *places, void *list) {
  if (!status_.ok())
    return;
  const Route &route = routes_.at(number);
  runtime::fetch(*route.group, params, route.requests.flow(), table, places, route.wanted.get(),
                 list, scratch_.get());
}

void PlannedRoutes::push(int64_t number, const AccumulateParams &params, bool wrap, void *table,
                         const void *addends) {
  if (!status_.ok())
    return;
  const Route &route = routes_.at(number);
  const Arranged &arranged = *route.arranged[wrap][widens(params.type, params.widenF32)];
  runtime::push(*route.group, params, route.arrangementOf(arranged), addends, table,
                scratch_.get());
}

} // namespace shardroute::runtime
