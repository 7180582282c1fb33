// Worlds of processes that another library has launched and connected, such as PyTorch.
#pragma once

#include "shardroute/World.h"

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardroute::runtime {

/// What that library lends us. Ranks are numbered as the world will number them.
class Transport {
public:
  /// Not empty. A send and its receive have the same size, and those between two ranks match in the
  /// order in which they were started.
  struct Message {
    int peer;
    std::byte *data;
    int64_t bytes;
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Collective. Every rank's message. Only for making a world.
  virtual Result<std::vector<std::string>> allGather(std::string_view message) = 0;

  /// Whether it can carry messages in host memory, or else why not.
  virtual Status carriesMessages() const = 0;
  /// Returns at once, and the messages travel without further calls. Sends are only read.
  virtual Status start(std::span<const Message> sends, std::span<const Message> receives) = 0;
  /// Waits for all that was started. A failure names the peer. Afterwards, failed or not, no
  /// message's memory is touched again.
  virtual Status finish(std::chrono::milliseconds timeout) = 0;
};

/// Collective. Two ranks that can map each other's memory exchange through it, unless either has
/// turned `shareMemory` off, and all others through `transport`.
Result<World> makeProcessWorld(std::shared_ptr<Transport> transport, const WorldOptions &options);

/// Collective. A rank on GPU `gpu` of its process. `transport` only introduces the ranks, which
/// then exchange through an NCCL communicator of their own. Part of the CUDA backend.
Result<World> makeCudaProcessWorld(Transport &transport, int gpu, const WorldOptions &options);

/// Orders a CUDA world's later calls on `stream`, a `cudaStream_t`, and after its earlier calls.
/// Never waits, and costs nothing if that is its stream already. The previous stream must still
/// exist. A capture can be entered, but left only once it has ended, and whoever launches its graph
/// orders that. Not collective. Part of the CUDA backend.
Status useCudaStream(const World &world, void *stream);

/// Where a GPU's memory comes from.
class GpuAllocator {
public:
  virtual ~GpuAllocator() = default;

  /// Aligned to 256 bytes, and ready for use on the world's current stream. Called by the thread
  /// that the rank serves, perhaps under capture.
  virtual Result<void *> allocate(int64_t bytes) = 0;
  /// No work uses it any more. Called by any thread.
  virtual void release(void *memory) = 0;
};

/// Has a CUDA world take its later memory from `allocator`. Part of the CUDA backend.
Status useGpuAllocator(const World &world, std::shared_ptr<GpuAllocator> allocator);

/// An abort lets a CUDA world's stream run on with stale data, which its user may read before any
/// call can fail. `alarm` is called first, once, on any thread, and must not wait. Part of the CUDA
/// backend.
Status setAbortAlarm(const World &world, std::function<void(const Status &)> alarm);

} // namespace shardroute::runtime
