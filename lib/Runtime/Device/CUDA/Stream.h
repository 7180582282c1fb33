// What a rank's device and communicators share: a stream on one GPU, and its first failure.
#pragma once

#include "shardroute/Status.h"

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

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
  static Result<std::shared_ptr<Stream>> borrow(int gpu, cudaStream_t handle);
  /// Takes `owned` over.
  Stream(int gpu, cudaStream_t owned) : gpu_(gpu), handle_(owned), owned_(owned) {}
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
  /// Likewise in a stream of its own, even after a failure, so that the caller's may end. False if
  /// a capture prevents that.
  bool withdraw();

  /// See `Device::tieToCapture`.
  void tieToCapture(const std::shared_ptr<const void> &token);
  /// Expires with the last graph that has been given a token.
  std::weak_ptr<const void> graphs() const { return graphs_; }

  // Any thread may call these two, and neither waits.

  /// Calls `chore` once the work that has been enqueued so far is known to be done.
  void afterWork(std::function<void()> chore);
  /// Says whether any are left.
  bool doChoresIfIdle();
  /// The same for a stream that may never be idle, in which it marks how far the chores reach. Only
  /// for the thread that enqueues, since another could put the mark into a capture.
  bool doDueChores();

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

  /// Within `issue`, nothing is enqueued.
  void withoutWork(const std::function<void()> &issue);
  bool takesWork() const { return status_.ok() && !isMuted_; }

  /// Calls `work` with the stream on this GPU, if that takes work, and keeps its error.
  template <typename Work>
  void enqueue(const char *what, Work work) {
    if (!takesWork())
      return;
    OnGpu current(gpu_);
    fail(checked(work(forKernels()), what));
  }

private:
  void order(cudaStream_t earlier, cudaStream_t later);
  Status verifyNext(cudaStream_t next) const;
  void catchUp();
  bool isIdle() const;

  int gpu_;
  /// Guards the chores, and the changes of stream against the threads that do those.
  std::mutex mutex_;
  std::vector<std::function<void()>> chores_;
  /// The first so many chores are due once the stream has come to `mark_`.
  size_t marked_ = 0;
  cudaEvent_t mark_ = nullptr;
  cudaStream_t handle_, side_ = nullptr;
  cudaEvent_t event_ = nullptr;
  bool isForked_ = false, isMuted_ = false;
  /// Marks the end of the work on the previous stream, which this one may not have waited for yet.
  cudaEvent_t handover_ = nullptr;
  bool isBehind_ = false;
  cudaStream_t owned_;
  std::weak_ptr<const void> graphs_;
  Status status_;
};

} // namespace shardroute::runtime::cuda
