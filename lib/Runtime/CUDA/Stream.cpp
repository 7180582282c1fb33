#include "CUDA/Stream.h"

#include "shardroute/Runtime/Errors.h"

#include <nvtx3/nvToolsExt.h>

#include <utility>

namespace shardroute::runtime::cuda {
namespace {

bool isBeingCaptured(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  return cudaStreamIsCapturing(stream, &capture) == cudaSuccess &&
         capture != cudaStreamCaptureStatusNone;
}

} // namespace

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
  stream->owned_ = handle;
  return stream;
}

Stream::~Stream() {
  OnGpu current(gpu_);
  for (cudaEvent_t event : {event_, handover_})
    if (event)
      cudaEventDestroy(event);
  if (side_)
    cudaStreamDestroy(side_);
  if (owned_)
    cudaStreamDestroy(owned_);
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
  return isBeingCaptured(handle_);
}

// A capture cannot wait for work outside of it. Its graph is ordered by whoever launches it, and
// the stream itself catches up once the capture has ended.
Status Stream::moveTo(cudaStream_t next) {
  if (next == handle_ && !isBehind_)
    return {};
  OnGpu current(gpu_);
  if (isCapturing())
    return next == handle_ ? Status()
                           : invalidArgument("a world cannot change to another stream while its "
                                             "own is being captured");
  if (next != handle_) {
    SHARDROUTE_TRY(verifyNext(next));
    catchUp();
    if (OutsideCapture relaxed; !handover_)
      fail(
          checked(cudaEventCreateWithFlags(&handover_, cudaEventDisableTiming), "cudaEventCreate"));
    enqueue("cudaEventRecord",
            [&](cudaStream_t stream) { return cudaEventRecord(handover_, stream); });
    handle_ = next;
    isBehind_ = true;
  }
  if (!isCapturing())
    catchUp();
  return status_;
}

Status Stream::verifyNext(cudaStream_t next) const {
  if (next == cudaStreamPerThread)
    return invalidArgument("a world needs a stream that is the same on every thread, but got the "
                           "per-thread default stream");
  // Asking would spoil a capture, and an older driver cannot tell.
  int gpu = gpu_;
  if (!isBeingCaptured(next) &&
      checked(cudaStreamGetDevice(next, &gpu), "cudaStreamGetDevice").ok() && gpu != gpu_)
    return invalidArgument("the world is on GPU ", gpu_, ", but got a stream of GPU ", gpu);
  return {};
}

void Stream::catchUp() {
  if (std::exchange(isBehind_, false))
    enqueue("cudaStreamWaitEvent",
            [&](cudaStream_t stream) { return cudaStreamWaitEvent(stream, handover_, 0); });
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
