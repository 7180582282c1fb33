// What the compiler must set aside for gathers and adds through the windows of a node.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

struct NodeMemory {
  int64_t scratchBytes, windowBytes, clearedBytes;
};

/// For a member of a group, whose `tables` are those that follow the parameters.
NodeMemory nodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                      const int64_t *tables);
NodeMemory nodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                      const int64_t *tables);

} // namespace shardroute::runtime
