// Moving rows along a route whose sizes the host knows, however it came to know them.
#pragma once

#include "shardroute/Core/BucketSizes.h"
#include "shardroute/Runtime/Exchanges/Scratch.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::runtime {

/// The bounds of a rank's buckets for each owner, and of each asker's bucket for it. They count
/// requests or units, and lie in host memory.
struct Flow {
  std::span<const int64_t> outgoing, incoming;

  /// Empty, or the items at the front of each bucket that travel. The rest is a gap.
  std::span<const int64_t> outgoingCounts{}, incomingCounts{};

  Flow reversed() const { return {incoming, outgoing, incomingCounts, outgoingCounts}; }
};

/// Ranks may give `backward` routes that do not belong together, which `wait` reports. Until then,
/// each must take whatever arrives, or its peers would be left waiting. All ranks have this, or
/// none.
struct Slack {
  /// The bounds of the most that can arrive. Empty for no slack.
  std::span<const int64_t> room;
  /// A word for each rank.
  std::span<int64_t> arrived;
};

/// Sets the rank's blocks to those of a flow of items.
void describeBlocks(Rank &rank, Flow flow, int64_t itemBytes);
/// Collective. Sends each outgoing bucket of items to its owner.
void exchangeAlong(Rank &rank, const char *name, Flow flow, int64_t itemBytes, ElementType type,
                   const void *from, void *to, Slack slack = {});

/// Collective. Serves the requests that are `wanted` of this rank, and fills `list` with own rows
/// and those that come back.
void fetch(Rank &rank, const MergeParams &params, Flow requests, const void *table,
           const void *places, const void *wanted, void *list, std::byte *scratch,
           Slack slack = {});

/// The memory that an `ArrangementLayout` describes, once its units and received terms are known.
struct Arrangement {
  ArrangementLayout layout;
  std::byte *memory;
  /// The requests that this rank made.
  int64_t requests;
  Flow units;
};

/// Completes an arrangement with its own terms and both of its orders.
void sortArrangement(Device &device, const SplitParams &params, const void *places,
                     const Arrangement &arrangement, std::byte *scratch);

/// Collective. Sends a row or a subtotal for each request, and gives the own addends followed by
/// what came from each rank.
OrderedAddends sendTerms(Rank &rank, const AccumulateParams &params, const Arrangement &arrangement,
                         const void *addends, std::byte *scratch, Slack slack = {});

/// The same, and adds those to `table`.
void push(Rank &rank, const AccumulateParams &params, const Arrangement &arrangement,
          const void *addends, void *table, std::byte *scratch, Slack slack = {});

} // namespace shardroute::runtime
