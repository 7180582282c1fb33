// What a rank's device and communicators share: a stream on one GPU, and its first failure.
#pragma once

#include "shardroute/Status.h"

#include <cuda_runtime_api.h>

#include <memory>

namespace shardroute::runtime::cuda {

/// `what` names the call or the kernel for the message.
Status checked(cudaError_t code, const char *what);

/// Makes a GPU the thread's current device for a while, since the caller may have chosen another.
class OnGpu {
public:
  explicit OnGpu(int gpu);
  OnGpu(const OnGpu &) = delete;
  OnGpu &operator=(const OnGpu &) = delete;
  ~OnGpu();

private:
  /// The device to go back to, or -1.
  int previous_ = -1;
};

/// Lets this thread allocate and free while a capture is under way, which would otherwise spoil it.
class OutsideCapture {
public:
  OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode); }
  OutsideCapture(const OutsideCapture &) = delete;
  OutsideCapture &operator=(const OutsideCapture &) = delete;
  ~OutsideCapture() { cudaThreadExchangeStreamCaptureMode(&mode); }

private:
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
};

/// Shows its own lifetime in a profiler, through NVTX.
class Range {
public:
  explicit Range(const char *name);
  Range(const Range &) = delete;
  Range &operator=(const Range &) = delete;
  ~Range();
};

/// The range around the work of a `Plan::run`.
inline constexpr const char *runRangeName = "shardroute::run";

class Stream {
public:
  static Result<std::shared_ptr<Stream>> create(int gpu);
  /// Uses the caller's stream, and leaves it alive.
  Stream(int gpu, cudaStream_t handle) : gpu_(gpu), handle_(handle) {}
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;
  ~Stream();

  int gpu() const { return gpu_; }
  cudaStream_t handle() const { return handle_; }
  /// Where kernels go at the moment.
  cudaStream_t forKernels() const { return isForked_ ? side_ : handle_; }
  bool isCapturing() const;
  /// Goes on in the caller's stream, after all that this one has so far. A refusal changes nothing.
  Status moveTo(cudaStream_t next);

  /// Once something could not be enqueued, what follows would work on stale data.
  const Status &status() const { return status_; }
  void fail(const Status &reason);
  /// Reads the answer to a query of this stream or of one of its events, and keeps its error.
  Result<bool> isDone(cudaError_t answer);

  /// Makes the stream and the event that `fork` needs. If that fails, forking does nothing.
  void addSide();
  /// Until `join`, `enqueue` uses a second stream, which follows what this one has so far.
  void fork();
  void join();

  /// Calls `work` with the stream on this GPU, unless that has failed, and keeps its error.
  template <typename Work>
  void enqueue(const char *what, Work work) {
    if (!status_.ok())
      return;
    OnGpu current(gpu_);
    fail(checked(work(forKernels()), what));
  }

private:
  void order(cudaStream_t earlier, cudaStream_t later);
  Status verifyNext(cudaStream_t next) const;
  void catchUp();

  int gpu_;
  cudaStream_t handle_, side_ = nullptr;
  cudaEvent_t event_ = nullptr;
  bool isForked_ = false;
  /// Marks the end of the work on the previous stream, which this one may not have waited for yet.
  cudaEvent_t handover_ = nullptr;
  bool isBehind_ = false;
  /// The stream that `create` made.
  cudaStream_t owned_ = nullptr;
  Status status_;
};

} // namespace shardroute::runtime::cuda
