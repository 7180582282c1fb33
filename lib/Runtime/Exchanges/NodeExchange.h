// Gathers and adds in two levels. A rank sends one bucket to each other node, to the rank that has
// its own place there. Those form its rail. Each rank then serves its own entries, and those that
// were sent to it, in one visit to the windows of its node.
#pragma once

#include "Exchanges/Visits.h"
#include "Faults/BucketGauges.h"

namespace shardroute::runtime {

/// All is collective over `group`.
struct NodeExchange {
  void take(const NodeTakeParams &params, const void *table, const void *index, void *list,
            std::byte *scratch) const;
  void add(const NodeAddParams &params, void *table, const void *index, const void *addends,
           std::byte *scratch) const;

  Rank &group;
  Visits &visits;
  BucketGauges &gauges;
  /// Those that follow the parameters.
  const int64_t *tables;
  /// The rank's handle for the site in the parameters.
  int64_t site;
};

} // namespace shardroute::runtime
