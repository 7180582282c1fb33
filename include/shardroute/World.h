// The ranks that run programs together.
#pragma once

#include "shardroute/Status.h"

#include <dlpack/dlpack.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace shardroute {

namespace runtime {
class Rank;
} // namespace runtime

struct WorldOptions {
  /// How long a rank waits for its peers in one collective before it aborts the world.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  /// On CUDA, `prepare` captures a plan's call into a graph, which `run` launches. The graph works
  /// on the plan's own copy of each input and output, so this suits calls on small tensors. The
  /// same on all ranks. The CPU ignores it.
  bool captureGraphs = false;
  /// Lets processes on one node read what their peers got from `World::allocate` in place, and its
  /// GPUs exchange rows through each other's memory. If any rank says no, or cannot, none does.
  /// Threads on the CPU ignore it.
  bool shareMemory = true;
};

/// One rank's handle on its world. Copies name the same rank, which serves one thread at a time.
/// All ranks must make their collective calls in the same order.
class World {
public:
  explicit World(std::shared_ptr<runtime::Rank> rank) : rank_(std::move(rank)) {}

  int rank() const;
  int size() const;
  /// Where this rank's tensors must live.
  DLDevice device() const;

  /// Uninitialized memory on `device()`, aligned to 256 bytes, that peers can read in place where
  /// the backend allows. Not collective. It may outlive the world, and any thread may drop it.
  Result<std::shared_ptr<void>> allocate(int64_t bytes) const;

  /// Collective. Waits for this rank's calls, then gives every rank the earliest fault that any
  /// of them met since the last `wait`.
  Status wait();

  /// For the library's own layers; not a stable interface.
  const std::shared_ptr<runtime::Rank> &impl() const { return rank_; }

private:
  std::shared_ptr<runtime::Rank> rank_;
};

/// Ranks on the CPU of this process. Each needs a thread of its own.
Result<std::vector<World>> makeThreadWorlds(int ranks, const WorldOptions &options = {});

/// Calls `body` for each world on a thread of its own, and returns the first failure.
Status runOnThreads(std::vector<World> worlds, const std::function<Status(World &)> &body);

} // namespace shardroute
