// Ranks in one process.
#pragma once

#include "shardroute/Runtime/Comm/Communicator.h"

#include <chrono>

namespace shardroute::runtime {

std::vector<std::unique_ptr<Communicator>>
makeThreadCommunicators(int ranks, std::chrono::milliseconds timeout);

} // namespace shardroute::runtime
