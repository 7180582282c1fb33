// The exchange that brings each feature's bags of ids to the rank that owns the feature.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime {

class Rank;
class Visits;

/// Every `perNode` ranks use each other's windows, if that is more than 1.
int64_t jaggedScratchBytes(DLDeviceType device, const JaggedParams &params, int64_t perNode);
int64_t jaggedWindowBytes(const JaggedParams &params, int64_t perNode);

/// Two collectives, or one if all ranks are mates. `tables` has the bounds of each rank's features
/// and then, with `stacksRows`, those of each feature's rows.
void jaggedAllToAll(Rank &rank, const JaggedParams &params, const int64_t *tables,
                    JaggedInputs inputs, JaggedOutputs outputs, std::byte *scratch,
                    int64_t perNode = 1, Visits *visits = nullptr);

} // namespace shardroute::runtime
