#include "LookupRoutes.h"

#include "shardroute/Core/Layout.h"
#include "shardroute/Core/Nodes.h"
#include "shardroute/Dialect/Routes.h"

namespace shardroute::jit {
namespace {

using namespace runtime;

/// The code has one place at which positions are checked.
constexpr int64_t site = 0;

/// The parameters that all ways have in common.
class SizedRoute : public LookupRoute {
protected:
  SizedRoute(const Lookup &lookup, int64_t rank, DLDeviceType device, int64_t mostSlots)
      : lookup(lookup), rank(rank), device(device), count(lookup.requests[rank]),
        outer(product(std::span(lookup.tableShape).first(lookup.dim))),
        rowBytes(product(std::span(lookup.tableShape).subspan(lookup.dim + 1)) *
                 byteWidth(lookup.type)),
        slotBytes(mostSlots < INT32_MAX ? 4 : 8), positions{count,
                                                            byteWidth(lookup.indexType),
                                                            slotBytes,
                                                            total(lookup.rows),
                                                            lookup.ignore.has_value(),
                                                            lookup.ignore.value_or(0)},
        combiner(static_cast<Combiner>(lookup.combiner.value_or(Reduction::Sum))),
        isWide(combiner == Combiner::Sum && widens(lookup.type, /*widenF32=*/true)) {}

  AccumulateParams sumParams(bool fresh) const {
    const bool sums = combiner == Combiner::Sum;
    const ElementType type =
        sums && lookup.type < ElementType::U8 ? lookup.type : asBits(lookup.type);
    return {.outer = outer,
            .rows = lookup.rows[rank],
            .count = count,
            .width = rowBytes / byteWidth(type),
            .slotBytes = slotBytes,
            .type = type,
            .widenF32 = type == ElementType::F32,
            .fresh = fresh,
            .combiner = combiner,
            .infinity = sums ? 0 : infinityBits(lookup.type)};
  }

  void check(Script &script, Address faults) const {
    script.call(shardroute_rt_check, {lookup.wrap, positions.extent, site}, {}, faults);
  }

  const Lookup &lookup;
  int64_t rank;
  DLDeviceType device;
  int64_t count, outer, rowBytes, slotBytes;
  RouteParams positions;
  Combiner combiner;
  bool isWide;
};

class Local final : public SizedRoute {
public:
  Local(const Lookup &lookup, int64_t rank, DLDeviceType device)
      : SizedRoute(lookup, rank, device,
                   std::max(std::ranges::max(lookup.rows), lookup.requests[rank])),
        slots(parts.add(count * slotBytes)), faults(parts.add(sizeof(RouteFaults))) {}

  const char *name() const override { return "local"; }
  int64_t bytes() const override { return parts.bytes(); }
  int64_t orderBytes() const override { return 2 * count * slotBytes; }

  void find(Script &script, Address index, Address route) override {
    given = index;
    if (isOneLaunch)
      return;
    script.call(shardroute_rt_locate, {positions, std::ssize(lookup.rows)}, boundsOf(lookup.rows),
                index, route + slots, route + faults);
    check(script, route + faults);
  }

  void read(Script &script, Address route, Address table, Address rows) override {
    if (isOneLaunch)
      return script.call(shardroute_rt_lookup, {{positions, lookup.wrap, site}, outer, rowBytes},
                         {}, table, given, rows);
    const RowsParams params{.outer = outer,
                            .rows = lookup.rows[rank],
                            .count = count,
                            .rowBytes = rowBytes,
                            .slotBytes = slotBytes,
                            .wrap = lookup.wrap,
                            .zeroFiller = true};
    script.call(shardroute_rt_take, params, {}, table, route + slots, rows);
  }

  void write(Script &script, Address route, Address order, Address updates, Address table,
             bool fresh) override {
    const SortParams sort{count, lookup.rows[rank], slotBytes, lookup.wrap};
    const AccumulateParams sum = sumParams(fresh);
    script.call(shardroute_rt_sort, sort, {}, route + slots, order,
                script.scratch(scratchBytes(device, sort)));
    script.call(shardroute_rt_accumulate, sum, {}, table, order, updates,
                script.scratch(scratchBytes(device, sum)));
  }

private:
  /// On a single GPU, a gather whose slots nothing else needs checks its positions as it goes.
  bool isOneLaunch = device == kDLCUDA && lookup.rows.size() == 1 && !lookup.combiner &&
                     !lookup.wantsTableGradient;
  Address given{};
  PartOffsets parts;
  int64_t slots, faults;
};

/// No index can overflow these.
Shape capacitiesFor(const Lookup &lookup, const Shape &ownersRows) {
  Shape capacities = lookup.requests;
  for (const int64_t mostRows = std::ranges::max(ownersRows); int64_t &capacity : capacities)
    capacity = std::min(capacity, mostRows);
  return capacities;
}

class Bucketed final : public SizedRoute {
public:
  Bucketed(const Lookup &lookup, int64_t rank, DLDeviceType device, const BucketTables &tables)
      : SizedRoute(lookup, rank, device, tables.mostSlots()), words(tables.words().vec()),
        sizes(rank, std::ssize(lookup.rows), words.data()), places(parts.add(count * slotBytes)),
        buckets(parts.add(RequestsLayout(sizes.ranks(), sizes.outgoing(), slotBytes).bytes())),
        asks(parts.add(RequestsLayout(sizes.ranks(), sizes.incoming(), slotBytes).bytes())),
        faults(parts.add(sizeof(RouteFaults))) {}

  const char *name() const override { return "bucketed"; }
  int64_t bytes() const override { return parts.bytes(); }
  int64_t orderBytes() const override {
    return ArrangementLayout(sizes, isWide, slotBytes).bytes();
  }

  void find(Script &script, Address index, Address route) override {
    script.call(shardroute_rt_bucket, positions, words, index, route + places, route + buckets,
                route + faults,
                script.scratch(scratchBytes(device, BucketParams{positions, sizes.ranks()})));
    check(script, route + faults);
    script.call(shardroute_rt_ask, {slotBytes}, words, route + buckets, route + asks);
  }

  void read(Script &script, Address route, Address table, Address rows) override {
    const MergeParams params{outer,    sizes.ownRows(), sizes.outgoing(), count,
                             rowBytes, slotBytes,       lookup.wrap,      lookup.type};
    script.call(
        shardroute_rt_fetch, params, words, table, route + places, route + buckets, route + asks,
        rows,
        script.scratch(FetchScratch(params, sizes.outgoingOn(device), sizes.incoming()).bytes()));
  }

  void write(Script &script, Address route, Address order, Address updates, Address table,
             bool fresh) override {
    const Measure units = unitsMeasure(isWide);
    const AccumulateParams sum = sumParams(fresh);
    const ArrangeScratch arranging(device, slotBytes, count,
                                   std::max(sizes.outgoing(), sizes.incoming()),
                                   sizes.incoming(units));
    const PushScratch pushing(device, sum, sizes.outgoingOn(device, units), sizes.incoming(units));
    script.call(shardroute_rt_arrange, {slotBytes, lookup.wrap, isWide}, words, route + places,
                route + buckets, route + asks, order, script.scratch(arranging.bytes()));
    script.call(shardroute_rt_push, sum, words, table, route + buckets, order, updates,
                script.scratch(pushing.bytes()));
  }

private:
  Shape words;
  BucketSizes sizes;
  PartOffsets parts;
  int64_t places, buckets, asks, faults;
};

/// The GPUs of each node, and the buckets between nodes.
struct Levels {
  Levels(const Lookup &lookup, int64_t perNode)
      : perNode(perNode), nodeRows(nodeRowsOf(lookup.rows, perNode)),
        capacities(capacitiesFor(lookup, nodeRows)),
        entries(
            mostNodeEntries(lookup.rows, lookup.requests, capacities, perNode, /*widens=*/false)),
        wideEntries(
            mostNodeEntries(lookup.rows, lookup.requests, capacities, perNode, /*widens=*/true)) {}

  int64_t perNode;
  Shape nodeRows, capacities;
  int64_t entries, wideEntries;
};

/// Each call routes for itself, so the index is all that there is to a route.
class Direct final : public SizedRoute {
public:
  Direct(const Lookup &lookup, int64_t rank, Levels given, Code &code)
      : SizedRoute(lookup, rank, kDLCUDA, std::ranges::max(given.nodeRows) + given.wideEntries),
        levels(std::move(given)), code(code) {
    const int64_t place = rank % levels.perNode;
    tables = boundsOf(llvm::ArrayRef(lookup.rows).slice(rank - place, levels.perNode).vec());
    Shape requests, capacities;
    for (int64_t member = place; member < ranks; member += levels.perNode) {
      requests.push_back(lookup.requests[member]);
      capacities.push_back(levels.capacities[member]);
    }
    if (const BucketTables rail(levels.nodeRows, requests, capacities); levels.nodeRows.size() > 1)
      llvm::append_range(tables, rail.words());
  }

  const char *name() const override { return "direct"; }
  int64_t bytes() const override { return isKept ? count * positions.indexBytes : 0; }

  void find(Script &script, Address index, Address route) override {
    given = index;
    if (isKept)
      script.copy(bytes(), index, route);
  }

  void read(Script &script, Address route, Address table, Address rows) override {
    const NodeTakeParams params{routeFor(levels.entries), outer, rowBytes, lookup.type};
    script.call(shardroute_rt_node_take, params, tables, table, isKept ? route : given, rows,
                reserve(script, params));
  }

  void write(Script &script, Address route, Address /*order*/, Address updates, Address table,
             bool fresh) override {
    const NodeAddParams params{routeFor(isWide ? levels.wideEntries : levels.entries),
                               sumParams(fresh)};
    script.call(shardroute_rt_node_add, params, tables, table, isKept ? route : given, updates,
                reserve(script, params));
  }

private:
  NodeRoute routeFor(int64_t entries) const {
    return {{positions, lookup.wrap, site}, levels.perNode, entries};
  }

  template <typename Params>
  Address reserve(Script &script, const Params &params) {
    const NodeMemory memory = gpuNodeMemory(params, rank, ranks, tables.data());
    code.windowBytes = std::max(code.windowBytes, memory.windowBytes);
    code.clearedBytes = std::max(code.clearedBytes, memory.clearedBytes);
    return script.scratch(memory.scratchBytes);
  }

  Levels levels;
  Code &code;
  int64_t ranks = std::ssize(lookup.rows);
  /// Only a backward needs a copy of the index.
  bool isKept = lookup.wantsTableGradient || lookup.wantsUpdatesGradient;
  Address given{};
  Shape tables;
};

} // namespace

std::unique_ptr<LookupRoute> localRoute(const Lookup &lookup, int64_t rank, DLDeviceType device) {
  return std::make_unique<Local>(lookup, rank, device);
}

std::unique_ptr<LookupRoute> routeAmongRanks(const Lookup &lookup, int64_t rank,
                                             const Target &target, Code &code) {
  const int64_t ranks = std::ssize(lookup.rows);
  if (ranks == 1 || total(lookup.requests) == 0)
    return localRoute(lookup, rank, target.device);
  if (const int64_t perNode =
          target.hasWindows ? membersPerNode(RankGroups({ranks}, {0}), target.ranksPerNode) : 1;
      perNode > 1)
    if (Levels levels(lookup, perNode);
        std::max(levels.wideEntries, std::ranges::max(lookup.rows)) < INT32_MAX) {
      code.ranksPerNode = target.ranksPerNode;
      code.sharing = target.sharing;
      return std::make_unique<Direct>(lookup, rank, std::move(levels), code);
    }
  return std::make_unique<Bucketed>(
      lookup, rank, target.device,
      BucketTables(lookup.rows, lookup.requests, capacitiesFor(lookup, lookup.rows)));
}

} // namespace shardroute::jit
