// The scratch memory of this family. The compiler plans with these layouts on machines
// that have no CUDA toolkit.
#pragma once

#include "Kernels/Sums/Scratch.h"

namespace shardroute::runtime::cpu {

// These are static, because each instruction set needs a copy of its own; see Common/Cpu.h.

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

namespace shardroute::runtime::cuda {

/// The remote rows and their entries, unsorted and then sorted; a word for each owner; and what CUB
/// works in. After the sort, a word for each entry takes the place of the first two arrays.
struct BucketScratch : PartOffsets {
  explicit BucketScratch(const BucketParams &params)
      : keyBytes(params.route.count <= INT32_MAX && params.route.extent <= INT32_MAX ? 4 : 8),
        arrayBytes(params.route.count * keyBytes),
        workBytes(sortWorkBytes(params.route.count, keyBytes)), unsortedRows(add(arrayBytes)),
        unsortedEntries(add(arrayBytes)), rows(add(arrayBytes)), entries(add(arrayBytes)),
        owners(add(params.owners * wordBytes)), work(addLast(workBytes)) {}

  /// The keys are rows of the whole table, which a slot may be too narrow for. The scan needs less
  /// work memory than the sort.
  int64_t keyBytes, arrayBytes, workBytes;
  int64_t unsortedRows, unsortedEntries, rows, entries, owners, work;
};

/// A word for each request, and what CUB works in.
struct ExpandScratch : PartOffsets {
  explicit ExpandScratch(int64_t requests)
      : workBytes(scanWorkBytes(requests)), starts(add(requests * wordBytes)),
        work(addLast(workBytes)) {}

  int64_t workBytes, starts, work;
};

} // namespace shardroute::runtime::cuda
