#include "Comm/NCCL/Watchdog.h"

#include "Comm/NCCL/Teardown.h"

#include <bit>
#include <condition_variable>
#include <mutex>
#include <system_error>

namespace shardroute::runtime::cuda {

// In this order, so that the watchdog never sees the short time-out with the old clock.
Watchdog::SetUp::~SetUp() {
  std::atomic_ref(watchdog_.vitals_.hasMoved) = 1;
  --watchdog_.setUps_;
}

Status Watchdog::start(Handlers handlers) {
  lastMoved_ = Clock::now();
  try {
    thread_ = std::jthread([this, handlers = std::move(handlers)](const std::stop_token &stopped) {
      watch(stopped, handlers);
    });
  } catch (const std::system_error &error) {
    return {StatusCode::Unavailable, concat("cannot start a watchdog thread: ", error.what())};
  }
  return {};
}

void Watchdog::stop() { thread_ = {}; }

void Watchdog::watch(const std::stop_token &stopped, const Handlers &handlers) {
  const Timeout period = std::clamp<Timeout>(timeout_ / 8, Timeout(1), Timeout(100));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  Status failure;
  while (failure.ok() &&
         !sleep.wait_for(lock, stopped, period, [&] { return stopped.stop_requested(); })) {
    unlessExiting([&] {
      failure = look(handlers);
      if (!failure.ok())
        handlers.abort(failure);
    });
  }
}

Status Watchdog::look(const Handlers &handlers) {
  // The clock is read first, so that a pause of this thread does not count against the exchange.
  const Clock::time_point now = Clock::now();
  const Timeout limit = timeout();
  const auto *name = std::bit_cast<const char *>(std::atomic_ref(vitals_.exchange).load());
  if (std::atomic_ref(vitals_.hasMoved).exchange(0) || !name) {
    lastMoved_ = Clock::now();
    return {};
  }
  return withContext(name, now - lastMoved_ > limit ? timedOut(limit, handlers.awaited().c_str())
                                                    : handlers.check());
}

} // namespace shardroute::runtime::cuda
