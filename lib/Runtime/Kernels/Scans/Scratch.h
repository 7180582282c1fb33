// The scratch memory of this family.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime::cuda {

/// The total of each chunk of each line, and after them what the sum of those needs in turn.
struct CumsumScratch {
  static constexpr int64_t chunkElements = 32, longestForOneThread = 1024,
                           linesThatFillAGpu = 1 << 16;

  CumsumScratch(int64_t lines, int64_t extent)
      : chunks(extent > longestForOneThread && lines < linesThatFillAGpu
                   ? (extent + chunkElements - 1) / chunkElements
                   : 1),
        nextLevel(lines * chunks * int64_t{sizeof(double)}),
        bytes(chunks > 1 ? nextLevel + CumsumScratch(lines, chunks).bytes : 0) {}

  int64_t chunks, nextLevel, bytes;
};

} // namespace shardroute::runtime::cuda
