// The exchange that brings each feature's bags of ids to the rank that owns the feature.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

class Rank;

int64_t jaggedScratchBytes(DLDeviceType device, const JaggedParams &params);

/// Two collectives. `tables` has the bounds of each rank's features and then, with `stacksRows`,
/// those of each feature's rows.
void jaggedAllToAll(Rank &rank, const JaggedParams &params, const int64_t *tables,
                    JaggedInputs inputs, JaggedOutputs outputs, std::byte *scratch);

} // namespace shardroute::runtime
