// The dialect's collectives, built from a communicator's exchange and a device's kernels.
#pragma once

#include "shardroute/Runtime/KernelParams.h"

#include <cstddef>
#include <cstdint>

namespace shardroute::runtime {

class Rank;

/// The name under which a collective shows in messages and traces.
enum class CollectiveKind : int64_t { AllToAll, AllGather, Broadcast, Scatter, Gather };
const char *nameOf(CollectiveKind kind);

/// A local tensor seen as [outer, extent, inner] around one dimension.
struct Slab {
  int64_t outer;
  int64_t extent;
  int64_t innerBytes;

  int64_t bytes() const { return outer * extent * innerBytes; }
  /// Blocks along the middle dimension are not contiguous, so they pass through scratch memory.
  int64_t scratchBytes() const { return outer > 1 ? bytes() : 0; }
};

/// Moves a tensor that is cut along one dimension by `fromBounds` to another cut.
struct MoveParams {
  enum class Target : int64_t {
    /// Cut along another dimension, by `toBounds`.
    OtherDim,
    /// Cut along the same dimension, by `toBounds`.
    SameDim,
    /// Whole on every rank.
    Everywhere,
  };

  CollectiveKind kind;
  Target target;
  /// The input around the dimension of the new cut, and the output around that of the old.
  Slab input, output;
  /// Only for logs.
  ElementType type = ElementType::I8;

  int64_t packBytes() const { return target == Target::Everywhere ? 0 : input.scratchBytes(); }
  int64_t scratchBytes() const { return packBytes() + output.scratchBytes(); }
};

/// Each list of bounds has one entry more than there are ranks.
void move(Rank &rank, const MoveParams &params, const int64_t *fromBounds, const int64_t *toBounds,
          const std::byte *input, std::byte *output, std::byte *scratch);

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

/// Reduces over ranks, in rank order, so that every element is rounded in one place.
struct CombineParams {
  ElementType type;
  Reduction reduction;
  /// The input around the dimension along which the work is split.
  Slab input;
  /// The largest block of that dimension which a rank with these parameters reduces.
  int64_t blockExtent;
  int64_t ranks;

  int64_t blockBytes() const { return input.outer * blockExtent * input.innerBytes; }
  int64_t scratchBytes() const { return input.scratchBytes() + (ranks + 1) * blockBytes(); }
};

/// Rank r ends with the block [bounds[r], bounds[r + 1]) of the reduction.
void reduceScatter(Rank &rank, const CombineParams &params, const int64_t *bounds,
                   const std::byte *input, std::byte *output, std::byte *scratch);

/// Every rank ends with the same bits. `params.input.outer` is 1.
void allReduce(Rank &rank, const CombineParams &params, const int64_t *bounds,
               const std::byte *input, std::byte *output, std::byte *scratch);

/// Copies this rank's block out of a tensor that it holds whole. Not a collective.
void sliceOwnBlock(Rank &rank, const Slab &input, const int64_t *bounds, const std::byte *from,
                   std::byte *to);

} // namespace shardroute::runtime
