// A reusable barrier that can be broken, by a time-out or by a rank that gives up.
#pragma once

#include "Comm/Spin.h"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

namespace shardroute::runtime {

class Barrier {
public:
  /// For `size` of the `threads` that compete for the cores.
  Barrier(int size, int threads);

  enum class Outcome : uint8_t { Passed, Broken, TimedOut };

  /// Either all ranks pass, or none does: a rank that times out breaks the barrier.
  Outcome arriveAndWait(int rank, std::optional<Clock::duration> timeout);

  /// Releases all ranks, now and from now on.
  void breakDown();

private:
  // One word holds the number of arrivals, the broken bit and the generation, so that passing and
  // breaking exclude each other.
  static constexpr uint64_t brokenBit = uint64_t{1} << 31;
  static constexpr uint64_t arrivalsMask = brokenBit - 1;
  static constexpr int generationShift = 32;

  /// Whether another rank was last seen on the core that this one runs on.
  bool sharesCore(int rank) const;
  void wakeSleepers();

  alignas(64) std::atomic<uint64_t> state_ = 0;
  std::atomic<int> sleepers_ = 0;
  uint64_t size_;
  /// Where each rank last arrived. Empty if there are more ranks than cores, so that none spins.
  std::vector<std::atomic<int>> cores_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

} // namespace shardroute::runtime
