// Host memory that a GPU can write while the host goes on.
#pragma once

#include "Device/CUDA/Stream.h"
#include "shardroute/Core/Errors.h"

#include <functional>
#include <memory>

namespace shardroute::runtime::cuda {

using PinnedMemory = std::unique_ptr<void, std::function<void(void *)>>;

/// Making and freeing it may wait for every GPU of the process, so only a world's beginning and end
/// do that.
inline Result<PinnedMemory> allocatePinned(int gpu, int64_t bytes) {
  OnGpu current(gpu);
  OutsideCapture relaxed;
  void *memory = nullptr;
  SHARDROUTE_TRY(checked(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "cudaHostAlloc"));
  return PinnedMemory(memory, [gpu](void *data) {
    OnGpu owner(gpu);
    OutsideCapture alsoRelaxed;
    cudaFreeHost(data);
  });
}

} // namespace shardroute::runtime::cuda
