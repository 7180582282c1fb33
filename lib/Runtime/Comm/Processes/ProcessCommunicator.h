// Processes that exchange through shared memory where they can, and otherwise through a transport.
#pragma once

#include "shardroute/Runtime/Comm/Communicator.h"
#include "shardroute/Runtime/Comm/Transport.h"

namespace shardroute::runtime {

/// Collective.
Result<std::unique_ptr<Communicator>> makeProcessCommunicator(std::shared_ptr<Transport> transport,
                                                              const WorldOptions &options);

} // namespace shardroute::runtime
