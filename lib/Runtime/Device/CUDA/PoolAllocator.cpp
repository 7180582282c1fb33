#include "Device/CUDA/PoolAllocator.h"

#include "Device/CUDA/Stream.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime::cuda {
namespace {

/// Its stream has no other work, so waiting for it makes memory ready for any stream at once.
class PoolAllocator final : public GpuAllocator {
public:
  explicit PoolAllocator(std::shared_ptr<Stream> stream) : stream(std::move(stream)) {}

  Result<void *> allocate(int64_t bytes) override {
    OnGpu current(stream->gpu());
    OutsideCapture relaxed;
    void *memory = nullptr;
    const cudaError_t code = cudaMallocAsync(&memory, bytes, stream->handle());
    const Status allocated = checked(code, "cudaMallocAsync");
    if (code == cudaErrorMemoryAllocation)
      return Status(StatusCode::OutOfMemory, "");
    SHARDROUTE_TRY(allocated);
    SHARDROUTE_TRY(checked(cudaStreamSynchronize(stream->handle()), "cudaStreamSynchronize"));
    return memory;
  }

  // The pool gives memory back to the GPU only when its stream is waited for.
  void release(void *memory) override {
    OnGpu current(stream->gpu());
    OutsideCapture relaxed;
    if (checked(cudaFreeAsync(memory, stream->handle()), "cudaFreeAsync").ok())
      cudaStreamSynchronize(stream->handle());
  }

private:
  std::shared_ptr<Stream> stream;
};

} // namespace

Result<std::shared_ptr<GpuAllocator>> makePoolAllocator(int gpu) {
  SHARDROUTE_TRY_VALUE(stream, Stream::create(gpu));
  return {std::make_shared<PoolAllocator>(stream)};
}

} // namespace shardroute::runtime::cuda
