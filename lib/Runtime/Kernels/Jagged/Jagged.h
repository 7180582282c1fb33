// The CPU's kernels for a jagged exchange. They mostly copy, so one version serves every
// instruction set. See `Device` for the arguments.
#pragma once

#include "shardroute/Runtime/JaggedParams.h"

#include <span>

namespace shardroute::runtime::cpu {

int64_t endOfBag(const JaggedParams &params, const void *ends, int64_t bag);

void packBags(const JaggedParams &params, std::span<const int64_t> featureBounds,
              JaggedInputs inputs, JaggedBuckets outgoing, Fault *status);
void regroupBags(const JaggedParams &params, std::span<const int64_t> rowBounds,
                 JaggedBuckets incoming, JaggedOutputs outputs, Fault *status);

} // namespace shardroute::runtime::cpu
