#include "Comm/Threads/Barrier.h"

#include <sched.h>

#include <algorithm>
#include <thread>

namespace shardroute::runtime {
namespace {

int usableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
    return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// A few times what sleeping and waking costs.
constexpr std::chrono::microseconds spinLimit(200);

} // namespace

Barrier::Barrier(int size, int threads)
    : size_(size), cores_(threads <= usableCores() ? size : 0) {}

bool Barrier::sharesCore(int rank) const {
  const int mine = cores_[rank].load(std::memory_order_relaxed);
  return std::ranges::count_if(cores_, [&](const std::atomic<int> &core) {
           return core.load(std::memory_order_relaxed) == mine;
         }) > 1;
}

Barrier::Outcome Barrier::arriveAndWait(int rank, std::optional<Clock::duration> timeout) {
  // Written only when it changes, so that it stays in every rank's cache.
  if (int core = sched_getcpu(); !cores_.empty() && cores_[rank] != core)
    cores_[rank] = core;
  uint64_t before = state_.load(), after = 0;
  do {
    if (before & brokenBit)
      return Outcome::Broken;
    bool last = (before & arrivalsMask) + 1 == size_;
    after = last ? ((before >> generationShift) + 1) << generationShift : before + 1;
  } while (!state_.compare_exchange_weak(before, after));

  auto passed = [&](uint64_t state) { return (state ^ before) >> generationShift != 0; };
  if (passed(after)) {
    wakeSleepers();
    return Outcome::Passed;
  }
  auto released = [&] {
    uint64_t state = state_.load();
    return passed(state) || (state & brokenBit);
  };
  // A rank that spins on its peer's core only keeps that peer from running.
  if (cores_.empty() || sharesCore(rank) || !spinUntil(released, spinLimit)) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (timeout)
      changed_.wait_for(lock, *timeout, released);
    else
      changed_.wait(lock, released);
    --sleepers_;
  }

  for (uint64_t state = state_.load(); !passed(state);) {
    if (state & brokenBit)
      return Outcome::Broken;
    if (state_.compare_exchange_weak(state, state | brokenBit)) {
      wakeSleepers();
      return Outcome::TimedOut;
    }
  }
  return Outcome::Passed;
}

void Barrier::breakDown() {
  state_ |= brokenBit;
  wakeSleepers();
}

void Barrier::wakeSleepers() {
  if (sleepers_.load() == 0)
    return;
  // Taking the lock orders this after a sleeper's last look at the state.
  {
    std::scoped_lock lock(mutex_);
  }
  changed_.notify_all();
}

} // namespace shardroute::runtime
