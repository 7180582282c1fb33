#include "CUDA/Stream.h"

#include "shardroute/Runtime/Errors.h"

#include <nvtx3/nvToolsExt.h>

#include <utility>

namespace shardroute::runtime::cuda {

Status checked(cudaError_t code, const char *what) {
  if (code == cudaSuccess)
    return {};
  // The runtime keeps the error too, and would show it to the next library that launches a kernel.
  static_cast<void>(cudaGetLastError());
  return aborted(what, " failed: ", cudaGetErrorString(code));
}

// A failure to change the device shows in the call that follows.
OnGpu::OnGpu(int gpu) {
  int current = 0;
  if (cudaGetDevice(&current) == cudaSuccess && current != gpu && cudaSetDevice(gpu) == cudaSuccess)
    previous_ = current;
}

OnGpu::~OnGpu() {
  if (previous_ >= 0)
    cudaSetDevice(previous_);
}

Range::Range(const char *name) { nvtxRangePushA(name); }

Range::~Range() { nvtxRangePop(); }

Result<std::shared_ptr<Stream>> Stream::create(int gpu) {
  OnGpu current(gpu);
  cudaStream_t handle = nullptr;
  // A GPU that is busy in exclusive mode, or out of memory for a context, fails here.
  Status ready = checked(cudaSetDevice(gpu), "cudaSetDevice");
  if (ready.ok())
    ready = checked(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "cudaStreamCreate");
  if (!ready.ok())
    return Status(StatusCode::Unavailable, concat("GPU ", gpu, ": ", ready.message()));
  auto stream = std::make_shared<Stream>(gpu, handle);
  stream->owned_ = true;
  return stream;
}

Stream::~Stream() {
  OnGpu current(gpu_);
  if (event_)
    cudaEventDestroy(event_);
  if (side_)
    cudaStreamDestroy(side_);
  if (owned_)
    cudaStreamDestroy(handle_);
}

void Stream::addSide() {
  OnGpu current(gpu_);
  OutsideCapture outside;
  if (!checked(cudaStreamCreateWithFlags(&side_, cudaStreamNonBlocking), "cudaStreamCreate").ok())
    side_ = nullptr;
  else if (!checked(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate")
                .ok())
    event_ = nullptr;
}

void Stream::fork() {
  isForked_ = event_ != nullptr;
  if (isForked_)
    order(handle_, side_);
}

void Stream::join() {
  if (std::exchange(isForked_, false))
    order(side_, handle_);
}

// A wait is for the event as it was last recorded, so one event serves them all.
void Stream::order(cudaStream_t earlier, cudaStream_t later) {
  enqueue("cudaEventRecord", [&](cudaStream_t) { return cudaEventRecord(event_, earlier); });
  enqueue("cudaStreamWaitEvent",
          [&](cudaStream_t) { return cudaStreamWaitEvent(later, event_, 0); });
}

bool Stream::isCapturing() const {
  OnGpu current(gpu_);
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  return cudaStreamIsCapturing(handle_, &capture) == cudaSuccess &&
         capture != cudaStreamCaptureStatusNone;
}

Result<bool> Stream::isDone(cudaError_t answer) {
  if (answer == cudaErrorNotReady)
    return false;
  fail(checked(answer, "a kernel"));
  SHARDROUTE_TRY(status_);
  return true;
}

void Stream::fail(const Status &reason) {
  if (status_.ok() && !reason.ok())
    status_ = withContext(concat("GPU ", gpu_), reason);
}

} // namespace shardroute::runtime::cuda
