// Neither CUDA nor NCCL has time-outs, so every wait for them is a poll.
#pragma once

#include "Comm/Spin.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Interrupts.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace shardroute::runtime::cuda {

using Timeout = std::chrono::milliseconds;

/// Making a communicator or a link takes seconds, however short a time-out the exchanges have.
inline Timeout forSetUp(Timeout timeout) {
  return std::max<Timeout>(timeout, std::chrono::minutes(2));
}

inline Status timedOut(Timeout timeout, const char *awaited) {
  return aborted("timed out after ", timeout.count(), " ms of waiting for ", awaited);
}

/// Calls `poll`, which gives a `Result<bool>`, until it fails or gives true. `awaited` is a
/// string, or gives one when the time is up.
template <typename Awaited, typename Poll>
Status pollUntil(Timeout timeout, Awaited awaited, Poll poll) {
  using namespace std::chrono_literals;
  for (Clock::time_point start = Clock::now();;) {
    SHARDROUTE_TRY_VALUE(done, poll());
    if (done)
      return {};
    Clock::duration waited = Clock::now() - start;
    if (waited > timeout) {
      if constexpr (std::is_invocable_v<Awaited>)
        return timedOut(timeout, awaited().c_str());
      else
        return timedOut(timeout, awaited);
    }
    if (waited > 50ms)
      SHARDROUTE_TRY(checkInterrupts());
    // Sleep only once oversleeping is small beside the wait so far.
    if (waited > 5ms)
      std::this_thread::sleep_for(50us);
    else
      std::this_thread::yield();
  }
}

} // namespace shardroute::runtime::cuda
