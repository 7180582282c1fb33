// A `Device` on the CUDA runtime.
#pragma once

#include "Device/CUDA/Stream.h"
#include "shardroute/Runtime/Device/Device.h"
#include "shardroute/Runtime/Device/GpuAllocator.h"

#include <memory>
#include <optional>

namespace shardroute::runtime::cuda {

class CudaDevice final : public Device {
public:
  CudaDevice(std::shared_ptr<Stream> stream, std::shared_ptr<GpuAllocator> allocator,
             bool prefersGraphs)
      : stream_(std::move(stream)), allocator_(std::move(allocator)),
        prefersGraphs_(prefersGraphs) {}

  const std::shared_ptr<Stream> &stream() const { return stream_; }
  void useAllocator(std::shared_ptr<GpuAllocator> allocator) { allocator_ = std::move(allocator); }

  DLDevice location() const override { return {kDLCUDA, stream_->gpu()}; }
  Status status() const override { return stream_->status(); }

  Result<Buffer> allocate(int64_t bytes) override;
  Status upload(void *to, const void *host, int64_t bytes) override;
  Status download(void *host, const void *from, int64_t bytes) override;
  Result<std::unique_ptr<Readback>> makeReadback(int64_t bytes) override;

  void copy(const CopyParams &params, void *to, const void *from) override;
  void fill(const FillParams &params, void *to) override;

  Result<LoadedKernels> load(const LoadParams &params, const char *ptx) override;
  void launch(const LaunchParams &params, const LoadedKernels &kernels,
              const int64_t *arguments) override;

  void beginCall() override { call_.emplace(stream_->gpu()); }
  void endCall() override { call_.reset(); }
  bool isCapturing() const override { return stream_->isCapturing(); }
  void tieToCapture(const std::shared_ptr<const void> &token) override {
    stream_->tieToCapture(token);
  }
  bool prefersGraphs() const override { return prefersGraphs_; }
  Result<Graph> capture(const std::function<void()> &issue) override;

private:
  /// Changes the current device once for all the kernels of a call.
  struct Call {
    explicit Call(int gpu) : current(gpu) {}
    OnGpu current;
    Range range{runRangeName};
  };

  Status copyAndWait(void *to, const void *from, int64_t bytes, cudaMemcpyKind kind);

  std::shared_ptr<Stream> stream_;
  std::shared_ptr<GpuAllocator> allocator_;
  bool prefersGraphs_;
  std::optional<Call> call_;
};

} // namespace shardroute::runtime::cuda
