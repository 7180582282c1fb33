// Times out exchanges while the rank's own thread is elsewhere, such as in `cudaStreamSynchronize`.
#pragma once

#include "Comm/NCCL/Polling.h"
#include "Comm/NCCL/Vitals.h"

#include <atomic>
#include <functional>
#include <thread>

namespace shardroute::runtime::cuda {

class Watchdog {
public:
  /// Both are called on the watchdog's thread.
  struct Handlers {
    /// Asked while the stream stands in an exchange. A failure ends that before its time-out.
    std::function<Status()> check;
    std::function<void(const Status &)> abort;
    /// Whom the stream waits for.
    std::function<std::string()> awaited;
  };

  /// `vitals` must outlive it. Without a thread, it watches nothing.
  Watchdog(Vitals &vitals, Timeout timeout) : vitals_(vitals), timeout_(timeout) {}
  Status start(Handlers handlers);
  void stop();

  /// What a wait gets at the moment.
  Timeout timeout() const { return setUps_ > 0 ? forSetUp(timeout_) : timeout_; }

  /// While one exists, links may be opening, and waits get the time-out for that.
  class SetUp {
  public:
    explicit SetUp(Watchdog &watchdog) : watchdog_(watchdog) { ++watchdog_.setUps_; }
    SetUp(const SetUp &) = delete;
    SetUp &operator=(const SetUp &) = delete;
    ~SetUp();

  private:
    Watchdog &watchdog_;
  };

private:
  void watch(const std::stop_token &stopped, const Handlers &handlers);
  Status look(const Handlers &handlers);

  Vitals &vitals_;
  Timeout timeout_;
  std::atomic<int> setUps_ = 0;
  Clock::time_point lastMoved_;
  std::jthread thread_;
};

} // namespace shardroute::runtime::cuda
