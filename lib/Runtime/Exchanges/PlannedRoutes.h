// The routes that a plan makes once, when it is prepared, and keeps in memory of their exact size.
#pragma once

#include "Exchanges/Flow.h"
#include "Exchanges/Spacing.h"

#include <array>
#include <map>
#include <optional>

namespace shardroute::runtime {

/// All methods are collective. Those that prepare may allocate and wait. If one fails, it does so
/// on every rank of the world, whichever group the route is in, and later ones do nothing.
class PlannedRoutes {
public:
  /// The plan holds `heldBytes` already, and may hold `limitBytes`.
  PlannedRoutes(Rank &rank, int64_t heldBytes, int64_t limitBytes)
      : rank_(rank), heldBytes_(heldBytes), limitBytes_(limitBytes) {}

  const Status &status() const { return status_; }
  int64_t heldBytes() const { return heldBytes_; }

  // Preparing. `tables` are as for `BucketSizes`.

  void plan(Rank &group, const PlanCall &call, const int64_t *tables, const void *index,
            void *places, RouteFaults *faults);
  void reserveFetch(int64_t number, const MergeParams &params);
  void reservePush(int64_t number, const AccumulateParams &params, bool wrap, const void *places);

  // Running, with what has been reserved for the same parameters.

  void fetch(int64_t number, const MergeParams &params, const void *table, const void *places,
             void *list);
  void push(int64_t number, const AccumulateParams &params, bool wrap, void *table,
            const void *addends);

private:
  struct Bounds {
    Spacing outgoing, incoming;

    Flow flow() const {
      return {outgoing.spaced(), incoming.spaced(), outgoing.counts(), incoming.counts()};
    }
  };
  struct Arranged {
    Bounds units;
    Buffer memory;
  };
  struct Route {
    Rank *group;
    /// As for `Spacing`.
    int64_t grain;
    SplitParams split;
    Bounds requests;
    /// The slots of the requests.
    Buffer asked, wanted;
    /// By whether the add wraps, and whether it widens.
    std::array<std::array<std::optional<Arranged>, 2>, 2> arranged;

    Arrangement arrangementOf(const Arranged &memory) const;
  };

  /// Device memory that counts against the limit.
  Result<Buffer> hold(int64_t bytes);
  Status reserveScratch(int64_t bytes);
  Status route(Route &route, const RouteParams &params, const BucketSizes &sizes, const void *index,
               void *places, RouteFaults *faults);
  Status sendRequests(Route &route);
  Result<Arranged> arrange(const Route &route, const ArrangeParams &params, const void *places);

  Rank &rank_;
  int64_t heldBytes_, limitBytes_;
  Status status_;
  std::map<int64_t, Route> routes_;
  /// Shared by all exchanges, which follow one another.
  Buffer scratch_;
  int64_t scratchBytes_ = 0;
};

} // namespace shardroute::runtime
