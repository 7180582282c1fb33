// Redistribution between any two shardings, as arithmetic: what a rank copies, sends and receives.
#pragma once

#include "shardroute/Core/Buffers.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::runtime {

/// Step i along a dimension reads the positions from `stride * i + first` to `stride * i + last`.
struct Window {
  int64_t dim, steps, stride, first, last;

  Span reads(Span some) const {
    return {stride * some.start + first, stride * (some.size - 1) + last - first + 1};
  }
  bool operator==(const Window &) const = default;
};

/// Both shardings fit the mesh and the shape. If an axis stops being `partial`, none starts to be.
struct Resharding {
  Shape mesh, shape;
  ElementType type;
  Sharding from, to;
  /// With any, this is a halo exchange, and `to` cuts the windows' steps.
  std::vector<Window> windows;
  /// What windows read beyond the tensor's ends.
  int64_t fillBits = 0;
  /// Whether steps that need nothing from others read the rank's tensor in place.
  bool hasInterior = true;

  bool operator==(const Resharding &) const = default;
};

/// Copies a run of bytes once for each combination of its repeats.
struct StridedCopy {
  struct Repeat {
    int64_t count, fromPitch, toPitch;
  };

  int64_t fromOffset, toOffset, runBytes;
  /// Outermost first.
  std::vector<Repeat> repeats;
};

/// Where a position of the whole lies among the spans that hold it.
int64_t localPosition(const Spans &spans, int64_t position);

/// Carries a piece between two local tensors, whose parts both contain it. The offsets are those
/// of the tensors in their buffers.
std::vector<StridedCopy> copiesOf(const Part &piece, int64_t elementBytes, const Part &from,
                                  int64_t fromOffset, const Part &to, int64_t toOffset);

/// One rank's steps, in the order of the fields. They fill the target, which has a tensor of the
/// result's shape for each term. A single term is the result itself; several lie at the start of
/// the scratch memory.
struct ReshardSteps {
  /// The exchange is within the groups along these axes. With none, no rank has an exchange.
  Shape axes;
  int64_t resultElements = 0;
  /// What the result is filled with, if the pieces do not cover it.
  std::optional<int64_t> fillBits;
  /// From the input to scratch memory.
  std::vector<StridedCopy> packs;
  /// From the input to the target.
  std::vector<StridedCopy> keeps;
  /// For each member of the group: within the input, within the target, or staged in scratch.
  std::vector<Block> sends, receives;
  /// From scratch memory to the target.
  std::vector<StridedCopy> unpacks;
  /// Several are reduced from the target to the result.
  int64_t terms = 1;
  Reduction reduction = Reduction::Sum;

  int64_t scratchBytes = 0;
  /// The rank has no exchange, and its input can stand for its result.
  bool isIdentity = false;
};

/// Takes time in proportion to the group, or to the mesh if it turns out that nothing travels.
ReshardSteps reshardSteps(const Resharding &resharding, int64_t rank);

/// The bits of the element that a reduction passes over. For a sum of floats that is -0.0.
int64_t identityBits(ElementType type, Reduction reduction);

} // namespace shardroute::runtime
