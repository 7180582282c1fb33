// The scratch memory of this family on a GPU.
#pragma once

#include "Kernels/Sums/Scratch.h"

#include <algorithm>

namespace shardroute::runtime::cuda {

/// A word that marks the first fault; the bounds of the features or of the own rows; where each bag
/// or each sender's part of a feature starts; and what CUB's scan works in.
struct JaggedScratch : PartOffsets {
  explicit JaggedScratch(const JaggedParams &params)
      : workBytes(scanWorkBytes(params.bags() + 1)), mark(add(wordBytes)),
        bounds(add((std::max(params.ranks, params.ownFeatures) + 1) * wordBytes)),
        starts(add((std::max(params.bags(), params.ranks * params.ownFeatures) + 1) * wordBytes)),
        work(addLast(workBytes)) {}

  int64_t workBytes, mark, bounds, starts, work;
};

} // namespace shardroute::runtime::cuda
