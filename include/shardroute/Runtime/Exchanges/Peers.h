// Gathers and adds that read the memory of other ranks in place, between two barriers.
#pragma once

#include "shardroute/Runtime/BagParams.h"

#include <cstddef>

namespace shardroute::runtime {

class Rank;

/// `rows.rows` counts those of the whole table, whose bounds follow.
struct PeerTakeParams {
  RowsParams rows;
  /// The room for a copy of the rank's own rows, in case peers cannot read them where they are.
  int64_t stagingBytes;
};

/// `sum` describes the rank's own rows and addends. The bounds of all rows follow, and then those
/// of all addends.
struct PeerAddParams {
  AccumulateParams sum;
  /// The room for a copy of the rank's own addends.
  int64_t stagingBytes;
};

/// As for an add, and then the bounds of the source's rows.
struct PeerRelayParams {
  AccumulateParams sum;
  /// For the slots.
  int64_t wrap;
  /// The room for a copy of the rank's own rows of the source.
  int64_t stagingBytes;
};

/// `pool` describes the whole table, whose bounds follow.
struct PeerPoolParams {
  PoolParams pool;
  /// As for `PeerTakeParams`.
  int64_t stagingBytes;
};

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
