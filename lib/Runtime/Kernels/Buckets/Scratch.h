// How the CPU kernels use their scratch memory. The functions are static because each instruction
// set needs a copy of its own; see Kernels.h.
#pragma once

#include "shardroute/Runtime/BucketParams.h"

namespace shardroute::runtime::cpu {

/// A hash table for this many keys has 2^bits cells, of which at least half stay empty.
static constexpr int hashBits(int64_t keys) {
  return 65 - __builtin_clzll((keys - 1) * (keys > 0) | 1);
}

/// Byte offsets. A counter for each owner comes first.
struct BucketScratch {
  int64_t distinctRows, distinctPlaces, remoteEntries, hashTable, bytes;
};

static constexpr BucketScratch bucketScratch(const BucketParams &params) {
  const RouteParams &route = params.route;
  const int64_t distinct = route.count < route.extent ? route.count : route.extent;
  constexpr int64_t wordBytes = sizeof(int64_t);
  BucketScratch layout{.distinctRows = params.owners * wordBytes};
  layout.distinctPlaces = layout.distinctRows + distinct * wordBytes;
  layout.remoteEntries = layout.distinctPlaces + distinct * route.slotBytes;
  layout.hashTable = layout.remoteEntries + route.count * route.slotBytes;
  layout.bytes = layout.hashTable + (route.slotBytes << hashBits(distinct));
  return layout;
}

} // namespace shardroute::runtime::cpu
