// Routes are made by the CPU's kernels whatever the device, because those pack their buckets, and
// the host has to learn the sizes anyway.

#include "Exchanges/PlannedRoutes.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <utility>

namespace shardroute::runtime {
namespace {

Shape sizesOf(const Shape &bounds) {
  Shape sizes(bounds.size() - 1);
  std::ranges::transform(std::span(bounds).subspan(1), bounds, sizes.begin(), std::minus());
  return sizes;
}

} // namespace

Arrangement PlannedRoutes::Route::arrangementOf(const Arranged &memory) const {
  const int64_t made = requests.outgoing.spaced().back();
  return {
      {group->size(), split.count, made, memory.units.incoming.spaced().back(), split.slotBytes},
      memory.memory.get(),
      made,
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

void PlannedRoutes::plan(Rank &group, const PlanCall &call, const int64_t *tables,
                         const void *index, void *places, RouteFaults *faults) {
  if (!status_.ok())
    return;
  Route &made = routes_[call.route];
  made.grain = call.grain;
  made.group = &group;
  status_ = rank_.agree("plan", route(made, call.params, {group.rank(), group.size(), tables},
                                      index, places, faults));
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
  const int64_t placesAt = parts.add(placesBytes),
                askedAt = parts.add(placesBytes + route.grain * group.size() * params.slotBytes);
  const int64_t scratchAt = parts.add(scratchBytes(kDLCPU, bucket));
  const std::unique_ptr<Device> cpu = makeCpuDevice();
  SHARDROUTE_TRY_VALUE(memory, cpu->allocate(parts.bytes()));
  std::byte *host = memory.get();

  Device &device = rank_.device();
  // A download waits for earlier exchanges too, but without a time-out.
  SHARDROUTE_TRY(rank_.communicator().drain());
  SHARDROUTE_TRY(device.download(host + indexAt, index, params.count * params.indexBytes));
  route.split = {sizes.ownRows(), sizes.outgoing(), params.count, params.slotBytes};
  Shape packed(group.size() + 1);
  RouteFaults found{};
  int64_t needed = 0;
  cpu->kernels().bucket(
      bucket, sizes.rowBounds(), sizes.outgoingBounds(Measure::Requests, group.spareBounds(0)),
      host + indexAt, {host + placesAt, host + askedAt, packed.data(), &needed, &found},
      host + scratchAt);

  // Slots must still count all things, and the units that may arrive.
  const int64_t most = sizes.ownRows() + sizes.outgoing() + params.count + 2 * sizes.incoming() +
                       route.grain * group.size();
  if (params.slotBytes == 4 && most >= INT32_MAX)
    route.grain = 1;
  const Spacing &requests = route.requests.outgoing = Spacing(sizesOf(packed), route.grain);
  if (route.grain > 1) {
    const int64_t rows = route.split.rows, things = rows + route.split.room;
    route.split.room = requests.spaced().back();
    requests.spread(host + askedAt, params.slotBytes);
    changeSlots(host + placesAt, params.slotBytes, params.count, [&](int64_t slot) {
      const int64_t thing = slot < 0 ? slot + things : slot;
      const int64_t moved = thing < rows ? thing : rows + requests.spacedPlace(thing - rows);
      return slot < 0 ? moved - rows - route.split.room : moved;
    });
  }
  const int64_t askedBytes = requests.spaced().back() * params.slotBytes;
  SHARDROUTE_TRY_VALUE(asked, hold(askedBytes));
  route.asked = std::move(asked);
  SHARDROUTE_TRY(device.upload(route.asked.get(), host + askedAt, askedBytes));
  SHARDROUTE_TRY(device.upload(places, host + placesAt, placesBytes));
  return device.upload(faults, &found, sizeof(found));
}

Status PlannedRoutes::sendRequests(Route &route) {
  Rank &group = *route.group;
  SHARDROUTE_TRY_VALUE(theirs, group.tradeWords("plan", route.requests.outgoing.counts()));
  route.requests.incoming = Spacing(theirs, route.grain);

  const int64_t room = route.requests.incoming.spaced().back();
  const int64_t slotBytes = route.split.slotBytes;
  SHARDROUTE_TRY_VALUE(wanted, rank_.agree("plan", hold(room * slotBytes)));
  route.wanted = std::move(wanted);
  if (route.grain > 1)
    rank_.device().fill({room, slotBytes, slotBytes == 4 ? INT32_MIN : INT64_MIN},
                        route.wanted.get());
  exchangeAlong(group, "plan", route.requests.flow(), slotBytes, indexType(slotBytes),
                route.asked.get(), route.wanted.get());
  return rank_.communicator().drain();
}

void PlannedRoutes::reserveFetch(int64_t number, const MergeParams &params) {
  if (!status_.ok())
    return;
  const Flow requests = routes_.at(number).requests.flow();
  status_ = rank_.agree(
      "plan",
      reserveScratch(
          FetchScratch(params, requests.outgoing.back(), requests.incoming.back()).bytes()));
}

Result<PlannedRoutes::Arranged>
PlannedRoutes::arrange(const Route &route, const ArrangeParams &params, const void *places) {
  const Bounds &requests = route.requests;
  const int64_t asked = requests.outgoing.spaced().back(),
                wanted = requests.incoming.spaced().back();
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
  requests.outgoing.pack(host + askedAt, slotBytes);
  requests.incoming.pack(host + wantedAt, slotBytes);
  Shape outgoing(route.group->size() + 1), incoming = outgoing;
  const ExpandParams expand{slotBytes, params.widens};
  cpu->kernels().expand(expand, requests.outgoing.packed(), {}, host + askedAt,
                        {.units = host + unitsAt, .packedBounds = outgoing.data()}, nullptr);
  cpu->kernels().expand(expand, requests.incoming.packed(), {}, host + wantedAt,
                        {.terms = host + termsAt, .packedBounds = incoming.data()}, nullptr);

  Arranged arranged{
      {Spacing(sizesOf(outgoing), route.grain), Spacing(sizesOf(incoming), route.grain)}};
  const Bounds &units = arranged.units;
  if (route.grain > 1) {
    changeSlots(host + unitsAt, slotBytes, requests.outgoing.packed().back(), [&](int64_t unit) {
      return unit < 0 ? ~units.outgoing.spacedPlace(~unit) : units.outgoing.spacedPlace(unit);
    });
    requests.outgoing.spread(host + unitsAt, slotBytes);
    units.incoming.spread(host + termsAt, slotBytes);
  }

  const int64_t positions = route.split.count, terms = units.incoming.spaced().back();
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
                                      arranged->units.outgoing.spaced().back(),
                                      arranged->units.incoming.spaced().back())
                              .bytes());
  };
  status_ = rank_.agree("plan", reserve());
}

void PlannedRoutes::fetch(int64_t number, const MergeParams &params, const void *table,
                          const void *places, void *list) {
  if (!status_.ok())
    return;
  const Route &route = routes_.at(number);
  MergeParams spaced = params;
  spaced.room = route.split.room;
  runtime::fetch(*route.group, spaced, route.requests.flow(), table, places, route.wanted.get(),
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
