// Turns pieces of tensors into the blocks and copies of a reshard.
#pragma once

#include "shardroute/Core/Resharding.h"

#include <map>

namespace shardroute::runtime {

/// A piece that is contiguous in its tensor travels from or to there, with no copy.
class Stager {
public:
  /// A local tensor within the plan's target.
  struct Target {
    Part part;
    int64_t offset;
  };

  Stager(ReshardSteps &steps, int64_t elementBytes) : steps(steps), elementBytes(elementBytes) {}

  /// Copies what the input has of the target.
  void keep(const Part &input, const Target &target);
  Block send(const Part &piece, const Part &input);
  /// Each target gets what it has of the piece.
  Block receive(const Part &piece, std::span<const Target> targets);

private:
  std::optional<Block> inPlace(const Part &piece, const Part &tensor, int64_t offset) const;
  Block stage(const Part &piece);

  ReshardSteps &steps;
  int64_t elementBytes;
  /// By their spans, so that a piece for several peers is packed once.
  std::map<Shape, Block> packed;
};

} // namespace shardroute::runtime
