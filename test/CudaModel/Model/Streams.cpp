#include "CudaModel/Model/Streams.h"

#include "CudaModel/Model/Nccl.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <string_view>

namespace cudamodel {
namespace {

struct Streams {
  /// Destroyed ones stay, so that a stale handle is recognized.
  std::deque<CUstream_st> all;
  std::vector<cudaStream_t> busy;
  /// By GPU. All others are non-blocking, so these are streams like any other.
  std::map<int, CUstream_st> legacy;
  /// By GPU, the communicator of its latest transfers, and whether they have ended.
  std::map<int, std::pair<ncclComm_t, std::shared_ptr<bool>>> latestTransfers;
};
Streams &streams() { return immortal<Streams>(); }

/// NCCL reads this once, at its first launch.
bool ordersLaunches() {
  static const bool isSet = [] {
    const char *value = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
    return value && std::string_view(value) == "1";
  }();
  return isSet;
}

void noteRival(int gpu, Operation &operation) {
  auto crosses = [](const Transfer &transfer) { return transfer.peer != transfer.comm->rank; };
  if (!std::ranges::any_of(operation.transfers, crosses))
    return;
  ordersLaunches();
  ncclComm_t comm = operation.transfers.front().comm;
  auto &[latest, ended] = streams().latestTransfers[gpu];
  if (latest && latest != comm && !latest->ended)
    operation.rivalEnded = ended;
  latest = comm;
  ended = operation.ended = std::make_shared<bool>(false);
}

/// Runs a stream until it is empty, waits for a peer, or `enough` holds, and says whether anything
/// happened.
bool advance(cudaStream_t stream, const bool &enough = false) {
  bool moved = false;
  for (; !stream->queue.empty() && !enough; stream->queue.pop_front(), moved = true) {
    Operation &head = stream->queue.front();
    if (head.awaited && !*head.awaited)
      break;
    if (head.rivalEnded && !*head.rivalEnded) {
      if (ordersLaunches())
        break;
      fault("two communicators have kernels on GPU ", stream->gpu,
            " that nothing orders, so "
            "ranks may start them in different orders and deadlock");
    }
    if (head.work) {
      const bool isNew = head.sleepers.threads.empty();
      enterLaunch(stream->gpu, head.sleepers);
      head.work(stream->gpu);
      moved |= isNew;
      if (!head.sleepers.threads.empty())
        break;
    }
    if (!head.transfers.empty() && head.transfers.front().comm->outstanding.front() != stream)
      fault("transfers on two streams use one communicator, but nothing orders them");
    for (Transfer &transfer : head.transfers)
      moved |= tryToFinish(transfer);
    if (!std::ranges::all_of(head.transfers, &Transfer::done))
      break;
    for (const Transfer &transfer : head.transfers)
      transfer.comm->outstanding.pop_front();
    if (head.ended)
      *head.ended = true;
  }
  if (moved)
    wakeWaiters();
  return moved;
}

/// Once no stream can move, one that waits for itself through others never will.
void findDeadlock(cudaStream_t stream, std::vector<cudaStream_t> &path,
                  std::set<cudaStream_t> &cleared) {
  if (!stream || stream->queue.empty() || cleared.contains(stream))
    return;
  // Its links are still opening.
  if (const Operation &head = stream->queue.front(); head.awaited && !*head.awaited)
    return;
  if (std::ranges::count(path, stream))
    fault("deadlock: GPU ", path.back()->gpu, " waits for GPU ", stream->gpu,
          ", which waits for it in turn; sends and receives must be grouped, and in one order");
  path.push_back(stream);
  for (const Transfer &transfer : stream->queue.front().transfers)
    if (!transfer.done)
      findDeadlock(streamOfPeer(transfer), path, cleared);
  path.pop_back();
  cleared.insert(stream);
}

/// Says whether `stream` could be drained. Other streams run only if it waits for a peer.
bool tryToDrain(cudaStream_t stream) {
  advance(stream);
  for (bool moved = true; moved && !stream->queue.empty();) {
    moved = false;
    for (cudaStream_t other : streams().busy)
      moved |= advance(other);
  }
  std::erase_if(streams().busy, [](cudaStream_t other) { return other->queue.empty(); });
  std::vector<cudaStream_t> path;
  std::set<cudaStream_t> cleared;
  findDeadlock(stream, path, cleared);
  return stream->queue.empty();
}

void requireOrdered(const ApiCall &call, cudaStream_t stream) {
  if (stream->awaitedNccl && !stream->awaitedNccl->ended)
    fault(call.name(), " on a stream whose NCCL group is still in progress; poll it first");
}

} // namespace

void requireUsable(const ApiCall &call, cudaStream_t &stream) {
  if (const int gpu = thisThread().gpu; !stream && machine().settings.hasLegacyStream)
    stream = &streams().legacy.try_emplace(gpu, CUstream_st{gpu}).first->second;
  if (!stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
    fault(call.name(), " on a default stream, which is not modelled");
  if (stream->destroyed)
    fault(call.name(), " on a stream that has been destroyed");
}

void requireUncaptured(const ApiCall &call, cudaStream_t &stream) {
  requireUsable(call, stream);
  if (stream->capture)
    fault(call.name(), " on a stream that is being captured");
}

void enqueue(const ApiCall &call, cudaStream_t stream, Operation operation) {
  requireUsable(call, stream);
  requireOrdered(call, stream);
  if (operation.work && stream->gpu != thisThread().gpu)
    fault(call.name(), " on a stream of GPU ", stream->gpu, ", but the current device is ",
          thisThread().gpu);
  if (stream->capture) {
    stream->capture->operations.push_back(std::move(operation));
    return;
  }
  for (const Transfer &transfer : operation.transfers)
    transfer.comm->outstanding.push_back(stream);
  noteRival(stream->gpu, operation);
  if (stream->queue.empty())
    streams().busy.push_back(stream);
  stream->queue.push_back(std::move(operation));
}

void synchronize(ApiCall &call, cudaStream_t stream) {
  call.waitUntil("a stream", [&] { return tryToDrain(stream); });
}

void runUntil(const bool &reached) {
  for (bool moved = true; moved && !reached;) {
    moved = false;
    for (cudaStream_t stream : streams().busy)
      moved |= advance(stream, reached);
  }
  std::erase_if(streams().busy, [](cudaStream_t stream) { return stream->queue.empty(); });
}

void synchronizeGpu(ApiCall &call, int gpu) {
  // A copy, since other threads change the list meanwhile.
  for (cudaStream_t stream : std::vector(streams().busy))
    if (stream->gpu == gpu)
      synchronize(call, stream);
}

void synchronizePeers(ApiCall &call, int gpu) {
  if (!machine().settings.ranksAreProcesses)
    for (int peer : gpusWithPeerAccess(gpu))
      synchronizeGpu(call, peer);
}

} // namespace cudamodel

using namespace cudamodel;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned /*flags*/) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  *pStream = &streams().all.emplace_back(CUstream_st{thisThread().gpu});
  ++machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  ApiCall call(__func__);
  requireUncaptured(call, stream);
  stream->destroyed = true;
  --machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int *device) {
  ApiCall call(__func__);
  requireUncaptured(call, hStream);
  *device = hStream->gpu;
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  synchronizeGpu(call, thisThread().gpu);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  requireUncaptured(call, stream);
  forbidDuringCapture(call);
  requireOrdered(call, stream);
  synchronize(call, stream);
  return cudaSuccess;
}

// Work is never found done by the first query, so a caller that does not poll is caught.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  requireUncaptured(call, stream);
  forbidDuringCapture(call);
  requireOrdered(call, stream);
  if (stream->queue.empty())
    return cudaSuccess;
  tryToDrain(stream);
  return cudaErrorNotReady;
}
