// Gathers and adds that read the memory of other ranks in place, between two barriers.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

#include <cstddef>

namespace shardroute::runtime {

class Rank;

/// Where a rank may copy rows that its peers cannot read.
struct Staging {
  std::byte *scratch;
  /// While preparing, which sees invariants in the caller's memory, it may also allocate.
  bool mayAllocate;
};

int64_t peerScratchBytes(int64_t ranks, int64_t stagingBytes);
int64_t peerScratchBytes(int64_t ranks, const PeerRelayParams &params);

/// Collective. Copies each row that `slots` name from its owner's `table` to `list`.
void peerTake(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, const void *slots, void *list, Staging staging);

// The same in steps, with one scratch, for a caller that reads a few slots at a time. The first and
// the last are collective. In between, the rank must not block, or change its table. They never
// allocate, so they are not for the function that prepares.
void peerOpen(Rank &rank, const PeerTakeParams &params, const int64_t *rowBounds,
              const std::byte *table, std::byte *scratch);
void peerRead(Rank &rank, const RowsParams &params, const int64_t *rowBounds, const void *slots,
              void *list, std::byte *scratch);
void peerClose(Rank &rank, std::byte *scratch);
/// Collective. Pools the rows that each bag names where they lie, in their owners' `table`.
void peerPool(Rank &rank, const PeerPoolParams &params, const int64_t *rowBounds,
              const std::byte *table, BagInputs inputs, void *pooled, Staging staging);

/// Collective. Adds to `table` what each rank's `order` pairs with its rows, in the order of ranks.
void peerAdd(Rank &rank, const PeerAddParams &params, const int64_t *rowBounds,
             const int64_t *addendBounds, void *table, const std::byte *order,
             const std::byte *addends, Staging staging);

/// Collective. A `peerAdd` of what `peerTake` would give for `source` and `slots`.
void peerRelay(Rank &rank, const PeerRelayParams &params, const int64_t *rowBounds,
               const int64_t *addendBounds, const int64_t *sourceBounds, void *table,
               const void *order, const std::byte *source, const void *slots, Staging staging);

} // namespace shardroute::runtime
