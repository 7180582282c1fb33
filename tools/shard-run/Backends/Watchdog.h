#pragma once

#include "Backends/Backend.h"
#include "shardroute/Core/Errors.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace shardroute::tool {

/// Ends the process unless it is dropped in time. For a `call` that waits for peers, and can
/// neither time out nor be interrupted.
inline std::jthread watchOver(const char *call, std::chrono::milliseconds timeout) {
  return std::jthread([=](const std::stop_token &dropped) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, dropped, timeout, [] { return false; });
    if (!dropped.stop_requested())
      std::_Exit(report(
          aborted(call, ": timed out after ", timeout.count(), " ms of waiting for all ranks")));
  });
}

} // namespace shardroute::tool
