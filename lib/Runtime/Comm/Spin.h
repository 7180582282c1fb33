// Waiting without sleeping, for the short while in which that is faster.
#pragma once

#include <chrono>

namespace shardroute::runtime {

using Clock = std::chrono::steady_clock;

/// Polls `done` until it holds or `limit` has passed, and says whether it holds.
template <typename Condition>
bool spinUntil(Condition done, Clock::duration limit) {
  if (done())
    return true;
  Clock::time_point deadline = Clock::now() + limit;
  while (Clock::now() < deadline) {
    // Reading the clock costs as much as several polls.
    for (int poll = 0; poll < 16; ++poll) {
      if (done())
        return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
  }
  return false;
}

} // namespace shardroute::runtime
