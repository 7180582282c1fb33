#include "Device/CUDA/Stream.h"

#include "shardroute/Core/Errors.h"

#include <nvtx3/nvToolsExt.h>

#include <array>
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
  for (cudaEvent_t *event : {&stream->handover_, &stream->mark_})
    SHARDROUTE_TRY(
        checked(cudaEventCreateWithFlags(event, cudaEventDisableTiming), "cudaEventCreate"));
  return stream;
}

Result<std::shared_ptr<Stream>> Stream::borrow(int gpu, cudaStream_t handle) {
  if (OnGpu current(gpu); isBeingCaptured(handle))
    return invalidArgument("a CUDA world needs a stream that runs, but got one under capture");
  SHARDROUTE_TRY_VALUE(stream, create(gpu));
  stream->handle_ = handle;
  return stream;
}

Stream::~Stream() {
  doChoresIfIdle();
  OnGpu current(gpu_);
  for (cudaEvent_t event : {event_, handover_, mark_})
    if (event)
      cudaEventDestroy(event);
  if (side_)
    cudaStreamDestroy(side_);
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
  const std::scoped_lock lock(mutex_);
  if (next != handle_) {
    SHARDROUTE_TRY(verifyNext(next));
    SHARDROUTE_TRY(status_);
    catchUp();
    enqueue("cudaEventRecord",
            [&](cudaStream_t stream) { return cudaEventRecord(handover_, stream); });
    handle_ = next;
    isBehind_ = true;
  }
  if (!isCapturing())
    catchUp();
  return status_;
}

bool Stream::withdraw() {
  OnGpu current(gpu_);
  const std::scoped_lock lock(mutex_);
  if (!isBehind_ && isCapturing())
    return false;
  OutsideCapture relaxed;
  auto follow = [&](cudaStream_t earlier) {
    cudaEventRecord(handover_, earlier);
    cudaStreamWaitEvent(owned_, handover_, 0);
  };
  if (std::exchange(isBehind_, false))
    cudaStreamWaitEvent(owned_, handover_, 0);
  else if (handle_ != owned_)
    follow(handle_);
  // A failure may have kept it from being joined.
  if (side_ && !isBeingCaptured(side_))
    follow(side_);
  handle_ = owned_;
  static_cast<void>(cudaGetLastError());
  return true;
}

void Stream::tieToCapture(const std::shared_ptr<const void> &token) {
  using Tokens = std::array<std::shared_ptr<const void>, 2>;
  std::shared_ptr<const void> own = graphs_.lock();
  if (!own)
    graphs_ = own = std::make_shared<char>();
  enqueue("keeping memory for a graph", [&](cudaStream_t stream) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    // A capture that has been spoilt has no graph, and never runs.
    if (cudaError_t code = cudaStreamGetCaptureInfo(stream, &capture, nullptr, &graph);
        code != cudaSuccess || capture != cudaStreamCaptureStatusActive)
      return code;
    auto *tokens = new Tokens{token, own};
    cudaUserObject_t object = nullptr;
    cudaError_t code = cudaUserObjectCreate(
        &object, tokens, [](void *held) { delete static_cast<Tokens *>(held); }, 1,
        cudaUserObjectNoDestructorSync);
    if (code != cudaSuccess) {
      delete tokens;
      return code;
    }
    return cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
  });
}

// After an error of the GPU, nothing runs any more.
bool Stream::isIdle() const {
  OnGpu current(gpu_);
  OutsideCapture relaxed;
  // Since the handover there have only been captures, and graphs keep what they use.
  if (isBehind_)
    return cudaEventQuery(handover_) != cudaErrorNotReady;
  return !isCapturing() && cudaStreamQuery(handle_) != cudaErrorNotReady &&
         (!side_ || cudaStreamQuery(side_) != cudaErrorNotReady);
}

void Stream::afterWork(std::function<void()> chore) {
  {
    const std::scoped_lock lock(mutex_);
    chores_.push_back(std::move(chore));
  }
  doChoresIfIdle();
}

bool Stream::doChoresIfIdle() {
  std::vector<std::function<void()>> due;
  {
    const std::scoped_lock lock(mutex_);
    if (!chores_.empty() && !isIdle())
      return true;
    due.swap(chores_);
    marked_ = 0;
  }
  for (const std::function<void()> &chore : due)
    chore();
  return false;
}

bool Stream::doDueChores() {
  if (!doChoresIfIdle())
    return false;
  if (!takesWork() || isBehind_ || isForked_ || isCapturing())
    return true;
  std::vector<std::function<void()>> due;
  bool areLeft = false;
  {
    OnGpu current(gpu_);
    OutsideCapture relaxed;
    const std::scoped_lock lock(mutex_);
    if (marked_ > 0 && cudaEventQuery(mark_) == cudaSuccess) {
      const auto end = chores_.begin() + static_cast<ptrdiff_t>(std::exchange(marked_, 0));
      due.assign(std::move_iterator(chores_.begin()), std::move_iterator(end));
      chores_.erase(chores_.begin(), end);
    }
    areLeft = !chores_.empty();
    if (areLeft && marked_ == 0 && cudaEventRecord(mark_, handle_) == cudaSuccess)
      marked_ = chores_.size();
  }
  for (const std::function<void()> &chore : due)
    chore();
  return areLeft;
}

void Stream::withoutWork(const std::function<void()> &issue) {
  isMuted_ = true;
  issue();
  isMuted_ = false;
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
