// Calling MPI without blocking, since none of its own waits has a time-out.
#pragma once

#include "Comm/Spin.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Interrupts.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

namespace shardroute::runtime {

inline Status checked(int code, const char *call) {
  if (code == MPI_SUCCESS)
    return {};
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return aborted(call, " failed: ", text.data());
}

/// The time that is left for one wait.
class Patience {
public:
  explicit Patience(std::chrono::milliseconds timeout) : timeout(timeout) {}

  /// Comes between two polls, and fails once the time is up. `awaited` is for the message.
  template <typename... Words>
  Status pause(const Words &...awaited) {
    using namespace std::chrono_literals;
    // A process that has been suspended must not blame its peers for that time.
    const Clock::time_point now = Clock::now();
    waited += std::min<Clock::duration>(now - std::exchange(lastPoll, now), 250ms);
    if (waited > timeout)
      return aborted("timed out after ", timeout.count(), " ms of waiting for ", awaited...);
    // MPI moves data only while it is polled, so sleep only once a peer is clearly late.
    if (waited > 50ms) {
      std::this_thread::sleep_for(50us);
      return checkInterrupts();
    }
    if (waited > 50us)
      std::this_thread::yield();
    return {};
  }

private:
  std::chrono::milliseconds timeout;
  Clock::duration waited{};
  Clock::time_point lastPoll = Clock::now();
};

} // namespace shardroute::runtime
