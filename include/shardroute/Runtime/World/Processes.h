// Worlds of processes that another library has launched and connected, such as PyTorch.
#pragma once

#include "shardroute/Runtime/Comm/Transport.h"
#include "shardroute/Runtime/Device/GpuAllocator.h"
#include "shardroute/World.h"

#include <functional>
#include <memory>

namespace shardroute::runtime {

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

/// Has a CUDA world take its later memory from `allocator`. Part of the CUDA backend.
Status useGpuAllocator(const World &world, std::shared_ptr<GpuAllocator> allocator);

/// An abort lets a CUDA world's stream run on with stale data, which its user may read before any
/// call can fail. `alarm` is called first, once, on any thread, and must not wait. Part of the CUDA
/// backend.
Status setAbortAlarm(const World &world, std::function<void(const Status &)> alarm);

} // namespace shardroute::runtime
