// What Python's objects hold.
#pragma once

#include "Errors.h"
#include "shardroute/Executable.h"
#include "shardroute/Runtime/Plan/WorkspacePool.h"
#include "shardroute/Runtime/World/Rank.h"

#include <atomic>
#include <cmath>
#include <memory>
#include <mutex>
#include <optional>

namespace shardroute::python {

/// A rank serves one thread at a time, and without the GIL nothing else would see to that.
struct WorldHandle {
  struct Callers {
    std::atomic<int> count = 0;
    std::atomic<bool> haveCrossed = false;
  };

  World world;
  std::shared_ptr<std::mutex> turn = std::make_shared<std::mutex>();
  /// Whether Python has been told that the world is aborted.
  std::shared_ptr<std::atomic<bool>> knowsOfAbort = std::make_shared<std::atomic<bool>>();
  /// How much of its work has failed.
  std::shared_ptr<std::atomic<int64_t>> failures = std::make_shared<std::atomic<int64_t>>();
  /// The threads that are in a collective call.
  std::shared_ptr<Callers> callers = std::make_shared<Callers>();
  /// For the plans that ask to share it.
  std::shared_ptr<runtime::WorkspacePool> workspace = std::make_shared<runtime::WorkspacePool>();
  /// What the calls of its plans have moved, as far as the host knows it.
  std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>();

  /// Does `work` in this rank's turn and without the GIL, and raises its failure.
  template <typename Work>
  auto serveLocally(Work work) const {
    return withoutGil([&] { return inTurn(work); });
  }

  /// The same for collective work. Two threads could take their turns in another order on a peer,
  /// and so be given each other's rows.
  template <typename Work>
  auto serve(Work work) const {
    using Outcome = decltype(work());
    auto unlessCrossed = [&]() -> Outcome {
      if (!callers->haveCrossed)
        if (Outcome outcome = work(); !callers->haveCrossed)
          return outcome;
      world.impl()->communicator().abort(crossing());
      return crossing();
    };
    return withoutGil([&]() -> Outcome {
      const std::unique_ptr<Callers, void (*)(Callers *)> leaves(
          callers.get(), [](Callers *all) { --all->count; });
      if (callers->count++ == 0 || world.size() == 1)
        return inTurn(unlessCrossed);
      callers->haveCrossed = true;
      return crossing();
    });
  }

private:
  template <typename Work>
  auto inTurn(Work work) const {
    const std::scoped_lock lock(*turn);
    auto outcome = work();
    if (statusOf(outcome).ok())
      return outcome;
    ++*failures;
    if (!world.impl()->communicator().status().ok())
      *knowsOfAbort = true;
    return outcome;
  }

  static Status crossing() {
    return {StatusCode::Aborted,
            "two threads have called this world at once, but each needs a world of its own"};
  }

  static Status statusOf(const Status &status) { return status; }
  template <typename T>
  static const Status &statusOf(const Result<T> &result) {
    return result.status();
  }
};

struct ExecutableHandle {
  WorldHandle rank;
  Executable executable;
};

/// Something in a rank's memory, which the garbage collector may free on any thread.
template <typename T>
class OnRank {
public:
  OnRank(WorldHandle rank, T value)
      : rank_(std::move(rank)), value_(std::make_unique<T>(std::move(value))) {}
  OnRank(OnRank &&) noexcept = default;
  OnRank &operator=(OnRank &&) = delete;

  ~OnRank() {
    // Freeing waits for a GPU, which takes a turn. On the CPU it must not take one, since the rank
    // may be waiting for this very thread.
    if (!value_ || rank_.world.device().device_type == kDLCPU)
      return;
    const GilReleased released;
    const std::scoped_lock lock(*rank_.turn);
    value_.reset();
  }

  const WorldHandle &rank() const { return rank_; }
  T &operator*() const { return *value_; }
  T *operator->() const { return value_.get(); }

private:
  WorldHandle rank_;
  std::unique_ptr<T> value_;
};

/// The library refuses a time-out that is out of range, so that is what one becomes that no integer
/// holds.
inline WorldOptions worldOptions(double timeoutSeconds, bool shareMemory) {
  constexpr double farTooLong = 1e18;
  const double milliseconds =
      std::fmin(std::fmax(std::ceil(timeoutSeconds * 1000), -farTooLong), farTooLong);
  return {.timeout = std::chrono::milliseconds(static_cast<int64_t>(milliseconds)),
          .shareMemory = shareMemory};
}

void bindWorlds(nb::module_ &module);
void bindPrograms(nb::module_ &module);
void bindPlans(nb::module_ &module);
void bindPictures(nb::module_ &module);
void bindCudaWorlds(nb::module_ &module);

} // namespace shardroute::python
