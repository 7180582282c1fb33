// What the compiler must set aside for gathers and adds in two levels.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

struct NodeMemory {
  int64_t scratchBytes, windowBytes = 0, clearedBytes = 0;
};

// For a member of a group, whose `tables` are those that follow the parameters.
NodeMemory cpuNodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables);
NodeMemory cpuNodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables);
NodeMemory gpuNodeMemory(const NodeTakeParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables);
NodeMemory gpuNodeMemory(const NodeAddParams &params, int64_t rank, int64_t ranks,
                         const int64_t *tables);

} // namespace shardroute::runtime
