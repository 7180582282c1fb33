// The steps of a route that is made anew in each call, in memory that the compiler has planned.
#pragma once

#include "Exchanges/Flow.h"

namespace shardroute::runtime {

/// `buckets` and `asks` have a `RequestsLayout`, and `arranged` has an `ArrangementLayout`.
class BucketedRoute {
public:
  /// `tables` are as for `BucketSizes`.
  BucketedRoute(Rank &rank, const int64_t *tables, int64_t slotBytes, bool isBackward = false);

  void bucket(const RouteParams &params, const void *index, void *places, std::byte *buckets,
              RouteFaults *faults, void *scratch);
  /// Collective. Sends each bucket to its owner.
  void ask(std::byte *buckets, std::byte *asks);
  /// Collective.
  void fetch(const MergeParams &params, const void *table, const void *places, std::byte *buckets,
             std::byte *asks, void *list, std::byte *scratch);

  void arrange(const ArrangeParams &params, const void *places, std::byte *buckets, std::byte *asks,
               std::byte *arranged, std::byte *scratch);
  /// Collective.
  void push(const AccumulateParams &params, void *table, std::byte *buckets, std::byte *arranged,
            const void *addends, std::byte *scratch);

  // Halves of those two, for a rank that passes requests and terms on. Both are collective.

  /// Sends back an item for each request that came.
  void answer(int64_t itemBytes, ElementType type, std::byte *buckets, std::byte *asks,
              const void *answers, void *returned);
  OrderedAddends sendTerms(const AccumulateParams &params, std::byte *buckets, std::byte *arranged,
                           const void *addends, std::byte *scratch);

  /// The requests that went and came. Valid until another step.
  Flow requests(std::byte *buckets, std::byte *asks);

private:
  /// Valid until it is asked again for the same measure.
  Flow room(Measure measure);
  std::span<int64_t> boundsAt(std::byte *memory) const;
  /// What is in use: the packed bounds if the device packs, and otherwise all of the room.
  Flow filled(Measure measure, std::byte *outgoingBounds, std::byte *incomingBounds);
  /// For what arrives along `side`, if the route is from a residual and gives the messages' sizes.
  Slack slack(Measure measure, std::span<const int64_t> Flow::*side);
  Arrangement arrangementIn(std::byte *arranged, std::byte *buckets, bool widens);

  Rank &rank_;
  BucketSizes sizes_;
  int64_t slotBytes_;
  bool packs_, isBackward_;
  /// The offsets are the same for requests going out and coming in.
  RequestsLayout layout_;
};

} // namespace shardroute::runtime
