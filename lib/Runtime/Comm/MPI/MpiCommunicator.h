#pragma once

#include "Comm/SharedMemory/ArenaCommunicator.h"

#include <mpi.h>

#include <chrono>

namespace shardroute::runtime {

using SharedWindows = std::shared_ptr<const Windows>;

/// Takes `comm` over, which must return its errors. `windows` is null on all ranks, or on none.
std::unique_ptr<Communicator> makeMpiCommunicator(MPI_Comm comm, SharedWindows windows,
                                                  std::chrono::milliseconds timeout);

} // namespace shardroute::runtime
