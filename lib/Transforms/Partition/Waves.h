// Finds the plans that pay only if several ops change together.
#pragma once

#include "Partition/Propagation.h"

namespace shardroute {

/// Never adds bytes, and takes time in proportion to the nodes.
void improveInWaves(Propagation &propagation, Grid &grid, MoveCosts &costs,
                    std::deque<FlowNode> &nodes);

} // namespace shardroute
