// The dialect's collectives, built from a communicator's exchange and a device's kernels.
#pragma once

#include "shardroute/Runtime/Params.h"

#include <cstddef>
#include <cstdint>

namespace shardroute::runtime {

class Rank;

const char *nameOf(CollectiveKind kind);

/// A collective can be made in two halves, between which only kernels that leave its buffers alone
/// may be issued.
enum class Half : uint8_t { Both, Begin, End };

/// Each list of bounds has one entry more than there are ranks.
void move(Rank &rank, const MoveParams &params, const int64_t *fromBounds, const int64_t *toBounds,
          const std::byte *input, std::byte *output, std::byte *scratch, Half half = Half::Both);

/// Takes the rows for `slots`, and gives rank r those in [bounds[r], bounds[r + 1]), as its block
/// for this rank. This rank's own go straight to their place, which saves copying them. `scratch`
/// has room for a row for each slot, and `params.outer` is 1.
void serve(Rank &rank, const RowsParams &params, const int64_t *bounds, const void *table,
           const std::byte *slots, std::byte *output, std::byte *scratch);

/// The adjoint of `serve`. Puts each of this rank's rows into the block for its owner, and gives
/// each owner the block from rank r at [bounds[r], bounds[r + 1]). `scratch` has room for a block
/// for each rank, and `params.outer` is 1.
void deliver(Rank &rank, const RowsParams &params, const int64_t *bounds, const void *rows,
             const void *owners, std::byte *output, std::byte *scratch);

/// Rank r ends with the block [bounds[r], bounds[r + 1]) of the reduction.
void reduceScatter(Rank &rank, const CombineParams &params, const int64_t *bounds,
                   const std::byte *input, std::byte *output, std::byte *scratch,
                   Half half = Half::Both);

/// Every rank ends with the same bits. `params.input.outer` is 1.
void allReduce(Rank &rank, const CombineParams &params, const int64_t *bounds,
               const std::byte *input, std::byte *output, std::byte *scratch,
               Half half = Half::Both);

/// Either of those two for a group that has `Rank::rounds`. Sums of f16 and bf16 stay in f32
/// between the rounds.
void reduceInRounds(Rank &rank, const RoundsParams &params, const int64_t *bounds,
                    const std::byte *input, std::byte *output, std::byte *scratch);
int64_t roundsScratchBytes(const CombineParams &params, const int64_t *bounds);

/// Copies this rank's block out of a tensor that it holds whole. Not a collective.
void sliceOwnBlock(Rank &rank, const Slab &input, const int64_t *bounds, const std::byte *from,
                   std::byte *to);

} // namespace shardroute::runtime
