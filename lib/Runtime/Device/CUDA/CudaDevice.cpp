#include "Device/CUDA/CudaDevice.h"

#include "Device/CUDA/Memory.h"
#include "Device/CUDA/PinnedMemory.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <array>

namespace shardroute::runtime::cuda {
namespace {

/// The memory is pinned, since a copy to any other kind holds up the host.
class PinnedReadback final : public Readback {
public:
  PinnedReadback(std::shared_ptr<Stream> stream, PinnedMemory memory, int64_t bytes)
      : stream(std::move(stream)), memory(std::move(memory)), bytes(bytes) {}
  PinnedReadback(const PinnedReadback &) = delete;
  PinnedReadback &operator=(const PinnedReadback &) = delete;

  ~PinnedReadback() override {
    OnGpu current(stream->gpu());
    if (arrival)
      cudaEventDestroy(arrival);
  }

  Status makeEvent() {
    OnGpu current(stream->gpu());
    OutsideCapture relaxed;
    return checked(cudaEventCreateWithFlags(&arrival, cudaEventDisableTiming), "cudaEventCreate");
  }

  void start(const void *from) override {
    stream->enqueue("cudaMemcpyAsync", [&](cudaStream_t handle) {
      return cudaMemcpyAsync(memory.get(), from, bytes, cudaMemcpyDeviceToHost, handle);
    });
    stream->enqueue("cudaEventRecord",
                    [&](cudaStream_t handle) { return cudaEventRecord(arrival, handle); });
  }

  Result<bool> hasArrived() const override { return stream->isDone(cudaEventQuery(arrival)); }
  const std::byte *data() const override { return static_cast<const std::byte *>(memory.get()); }

private:
  std::shared_ptr<Stream> stream;
  PinnedMemory memory;
  int64_t bytes;
  cudaEvent_t arrival = nullptr;
};

} // namespace

Result<Buffer> CudaDevice::allocate(int64_t bytes) {
  const int64_t taken = std::max<int64_t>(bytes, 1);
  const bool awaitsRelease = stream_->doDueChores();
  Result<void *> memory = allocator_->allocate(taken);
  if (memory.status().code() == StatusCode::OutOfMemory && awaitsRelease && !isCapturing()) {
    // The watchdog bounds this.
    OutsideCapture relaxed;
    stream_->enqueue("cudaStreamSynchronize", cudaStreamSynchronize);
    stream_->doChoresIfIdle();
    memory = allocator_->allocate(taken);
  }
  if (const Status &refusal = memory.status(); refusal.code() == StatusCode::OutOfMemory)
    return Status(refusal.code(),
                  concat("cannot allocate ", bytes, " bytes on GPU ", stream_->gpu(),
                         refusal.message().empty() ? "" : ": ", refusal.message()));
  stream_->fail(memory.status());
  if (!memory.ok())
    return status();
  return Buffer(static_cast<std::byte *>(*memory),
                [stream = stream_, allocator = allocator_](std::byte *data) {
                  stream->afterWork([allocator, data] { allocator->release(data); });
                });
}

Status CudaDevice::copyAndWait(void *to, const void *from, int64_t bytes, cudaMemcpyKind kind) {
  if (isCapturing())
    return invalidArgument("a copy from or to the host waits for the stream, but the stream is "
                           "being captured");
  OutsideCapture relaxed;
  if (bytes > 0)
    stream_->enqueue("cudaMemcpyAsync", [&](cudaStream_t stream) {
      return cudaMemcpyAsync(to, from, bytes, kind, stream);
    });
  stream_->enqueue("cudaStreamSynchronize", cudaStreamSynchronize);
  return status();
}

Status CudaDevice::upload(void *to, const void *host, int64_t bytes) {
  return copyAndWait(to, host, bytes, cudaMemcpyHostToDevice);
}

Status CudaDevice::download(void *host, const void *from, int64_t bytes) {
  return copyAndWait(host, from, bytes, cudaMemcpyDeviceToHost);
}

Result<std::unique_ptr<Readback>> CudaDevice::makeReadback(int64_t bytes) {
  SHARDROUTE_TRY_VALUE(memory, allocatePinned(stream_->gpu(), bytes));
  auto readback = std::make_unique<PinnedReadback>(stream_, std::move(memory), bytes);
  SHARDROUTE_TRY(readback->makeEvent());
  return {std::move(readback)};
}

void CudaDevice::copy(const CopyParams &params, void *to, const void *from) {
  stream_->enqueue("copy",
                   [&](cudaStream_t stream) { return cuda::copy(stream, params, to, from); });
}

void CudaDevice::fill(const FillParams &params, void *to) {
  stream_->enqueue("fill", [&](cudaStream_t stream) { return cuda::fill(stream, params, to); });
}

Result<LoadedKernels> CudaDevice::load(const LoadParams &params, const char *ptx) {
  OnGpu current(stream_->gpu());
  cudaLibrary_t library = nullptr;
  SHARDROUTE_TRY(
      checked(cudaLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0),
              "loading the program's PTX, which needs sm_80 or later,"));
  LoadedKernels loaded;
  // After a failure, kernels may still be on the stream when their plan goes.
  loaded.owner.reset(library, [stream = stream_](cudaLibrary_t handle) {
    stream->afterWork([gpu = stream->gpu(), handle] {
      OnGpu owner(gpu);
      OutsideCapture relaxed;
      cudaLibraryUnload(handle);
    });
  });
  for (int64_t number = 0; number < params.kernels; ++number) {
    cudaKernel_t kernel = nullptr;
    SHARDROUTE_TRY(checked(cudaLibraryGetKernel(&kernel, library, kernelName(number).c_str()),
                           "cudaLibraryGetKernel"));
    // This brings the kernel onto the GPU, which its first launch would do within a `run`.
    cudaFuncAttributes attributes{};
    SHARDROUTE_TRY(checked(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes"));
    loaded.handles.push_back(kernel);
  }
  return loaded;
}

void CudaDevice::launch(const LaunchParams &params, const LoadedKernels &kernels,
                        const int64_t *arguments) {
  std::array<void *, maxKernelArguments> places;
  for (int64_t number = 0; number < params.arguments; ++number)
    places[number] = const_cast<int64_t *>(arguments + number);
  stream_->enqueue("cudaLaunchKernel", [&](cudaStream_t stream) {
    return cudaLaunchKernel(kernels.handles[params.kernel], static_cast<unsigned>(params.blocks),
                            static_cast<unsigned>(params.blockThreads), places.data(), 0, stream);
  });
}

Result<Graph> CudaDevice::capture(const std::function<void()> &issue) {
  cudaStream_t captured = stream_->handle();
  if (captured == nullptr || captured == cudaStreamLegacy)
    return invalidArgument("captureGraphs needs a stream that can be captured, but the world is on "
                           "the legacy default stream");
  OnGpu current(stream_->gpu());
  // Thread-local, so that other ranks of this process may go on allocating.
  SHARDROUTE_TRY(checked(cudaStreamBeginCapture(captured, cudaStreamCaptureModeThreadLocal),
                         "cudaStreamBeginCapture"));
  issue();
  cudaGraph_t recorded = nullptr;
  stream_->fail(checked(cudaStreamEndCapture(captured, &recorded), "cudaStreamEndCapture"));
  cudaGraphExec_t handle = nullptr;
  stream_->enqueue("cudaGraphInstantiate",
                   [&](cudaStream_t) { return cudaGraphInstantiate(&handle, recorded, 0); });
  if (recorded)
    cudaGraphDestroy(recorded);
  SHARDROUTE_TRY(status());

  std::shared_ptr<CUgraphExec_st> executable(handle, cudaGraphExecDestroy);
  // The first launch would otherwise do this, within a `run`.
  stream_->enqueue("cudaGraphUpload",
                   [&](cudaStream_t stream) { return cudaGraphUpload(handle, stream); });
  return Graph([this, executable] {
    stream_->enqueue("cudaGraphLaunch", [&](cudaStream_t stream) {
      return cudaGraphLaunch(executable.get(), stream);
    });
  });
}

} // namespace shardroute::runtime::cuda
