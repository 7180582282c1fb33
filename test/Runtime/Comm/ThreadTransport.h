// A `Transport` between the threads of one process. It fails the test where a real one would end
// the process: on a message whose size is not that of its receive.
#pragma once

#include "shardroute/Runtime/World/Processes.h"

#include <functional>

namespace shardroute::runtime {

/// Calls `body` with each of `ranks` connected transports, on a thread of its own.
/// `carriesMessages` gives `refusal`.
void onTransports(int ranks, const std::function<void(const std::shared_ptr<Transport> &)> &body,
                  const Status &refusal = {});

} // namespace shardroute::runtime
