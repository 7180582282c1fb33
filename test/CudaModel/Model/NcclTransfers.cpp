// NCCL's groups, sends and receives. Nothing is buffered, and even an empty send needs its receive.

#include "CudaModel/Model/Memory.h"
#include "CudaModel/Model/Nccl.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace cudamodel {
namespace {

using Clock = std::chrono::steady_clock;

/// The calls that a thread has made since its outermost `ncclGroupStart`.
struct Group {
  int depth = 0;
  cudaStream_t stream = nullptr;
  std::vector<Transfer> transfers;
  bool opensLinks = false;
  /// Communicators that are being made or split.
  std::vector<ncclComm_t> unfinished;
};
thread_local Group openGroup;

size_t bytesOf(const Transfer &transfer) {
  // By `ncclDataType_t`.
  constexpr std::array<size_t, 12> widths = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return transfer.count * widths.at(transfer.type);
}

bool overlap(const Transfer &a, const Transfer &b) {
  auto aBegin = reinterpret_cast<uintptr_t>(a.buffer),
       bBegin = reinterpret_cast<uintptr_t>(b.buffer);
  return std::max(aBegin, bBegin) < std::min(aBegin + bytesOf(a), bBegin + bytesOf(b));
}

bool isSelfTransfer(const Transfer &transfer) { return transfer.peer == transfer.comm->rank; }

void verifyGroup(const std::vector<Transfer> &transfers) {
  int unpairedSelfSends = 0;
  for (const Transfer &transfer : transfers) {
    if (isSelfTransfer(transfer))
      unpairedSelfSends += transfer.isSend ? 1 : -1;
    for (const Transfer &other : transfers) {
      bool inPlace = other.isSend && isSelfTransfer(transfer) && isSelfTransfer(other) &&
                     transfer.buffer == other.buffer;
      if (!transfer.isSend && &other != &transfer && !inPlace && overlap(transfer, other))
        fault("a receive overlaps another buffer of its group");
    }
  }
  if (unpairedSelfSends != 0)
    fault("a send to the rank itself needs its receive in the same group");
}

/// Enqueues the transfers, which leaves a non-blocking communicator in progress for one poll.
ncclResult_t launchTransfers(const ApiCall &call, const Group &group) {
  ncclComm_t comm = group.transfers.front().comm;
  comm->groupThread.reset();
  verifyGroup(group.transfers);
  const bool isSlow = group.opensLinks && !comm->blocking;
  const auto linked = Clock::now() + machine().settings.linkSetUp * isSlow;
  auto isLinked = std::make_shared<bool>(linked <= Clock::now());
  enqueue(call, group.stream, {nullptr, group.transfers, isLinked});
  ++thisThread().launches.groups;
  if (comm->blocking)
    return ncclSuccess;
  group.stream->awaitedNccl = comm;
  comm->completion = [stream = group.stream, polled = false, linked, isLinked]() mutable {
    if (*isLinked = linked <= Clock::now(); !*isLinked)
      return false;
    if (polled)
      stream->awaitedNccl = nullptr;
    return std::exchange(polled, true);
  };
  return ncclInProgress;
}

/// Carries out the thread's calls, unless a group is still open.
ncclResult_t flush(ApiCall &call) {
  if (openGroup.depth > 0)
    return ncclSuccess;
  Group group = std::exchange(openGroup, {});
  ncclResult_t result = group.transfers.empty() ? ncclSuccess : launchTransfers(call, group);
  wakeWaiters();
  for (ncclComm_t comm : group.unfinished) {
    if (comm->blocking)
      call.waitUntil("the other ranks", std::exchange(comm->completion, nullptr));
    else
      result = ncclInProgress;
  }
  return result;
}

ncclResult_t post(ApiCall &call, Transfer transfer, cudaStream_t stream) {
  ncclComm_t comm = transfer.comm;
  requireIdle(call, comm);
  requireUsable(call, stream);
  if (transfer.peer < 0 || transfer.peer >= std::ssize(comm->clique->members))
    return ncclInvalidArgument;
  if (comm->asyncError != ncclSuccess)
    return comm->asyncError;
  if (stream->gpu != comm->gpu)
    fault(call.name(), " on a stream of GPU ", stream->gpu, " for a rank on GPU ", comm->gpu);
  if (!openGroup.transfers.empty() &&
      (openGroup.stream != stream || openGroup.transfers.front().comm != comm))
    fault("a group on several streams or communicators is not modelled");

  auto [link, isNew] = comm->links.try_emplace({transfer.peer, transfer.isSend});
  if (isNew && stream->capture && !isSelfTransfer(transfer))
    fault("the link between ranks ", comm->rank, " and ", transfer.peer,
          " is first used under capture; run eagerly once before");
  transfer.capture = stream->capture ? ++link->second : 0;
  openGroup.opensLinks |= isNew && !isSelfTransfer(transfer);
  comm->groupThread = std::this_thread::get_id();
  openGroup.stream = stream;
  openGroup.transfers.push_back(transfer);
  return flush(call);
}

void deliver(Transfer &send, Transfer &receive) {
  const int from = receive.peer, to = send.peer;
  if (send.count != receive.count || send.type != receive.type)
    fault("rank ", from, " sends ", send.count, " elements of type ", send.type, ", but rank ", to,
          " receives ", receive.count, " of type ", receive.type);
  if (send.capture != receive.capture)
    fault("ranks ", from, " and ", to, " must both run eagerly, or both replay the same capture");
  if (size_t bytes = bytesOf(send); bytes > 0)
    std::memmove(storageOf("ncclRecv", receive.comm->gpu, receive.buffer, bytes),
                 storageOf("ncclSend", send.comm->gpu, send.buffer, bytes), bytes);
  send.done = receive.done = true;
}

ncclComm_t peerOf(const Transfer &transfer) {
  return transfer.comm->clique->members[transfer.peer];
}

bool tryToDeliver(Transfer &transfer) {
  cudaStream_t theirs = streamOfPeer(transfer);
  if (!theirs || theirs->queue.empty() || peerOf(transfer)->asyncError != ncclSuccess)
    return false;
  if (const Operation &head = theirs->queue.front(); head.awaited && !*head.awaited)
    return false;
  // There are no tags: the calls between two ranks match in order.
  for (Transfer &partner : theirs->queue.front().transfers) {
    if (!partner.done && partner.comm == peerOf(transfer) && partner.peer == transfer.comm->rank &&
        partner.isSend != transfer.isSend) {
      deliver(transfer.isSend ? transfer : partner, transfer.isSend ? partner : transfer);
      return true;
    }
  }
  return false;
}

} // namespace

ncclResult_t finishCall(ApiCall &call, ncclComm_t comm, std::function<bool()> completion) {
  comm->completion = std::move(completion);
  openGroup.unfinished.push_back(comm);
  return flush(call);
}

cudaStream_t streamOfPeer(const Transfer &transfer) {
  const ncclComm &peer = *peerOf(transfer);
  return peer.ended || peer.outstanding.empty() ? nullptr : peer.outstanding.front();
}

bool tryToFinish(Transfer &transfer) {
  if (transfer.done)
    return false;
  const ncclComm &comm = *transfer.comm;
  // Kernels look at the abort flag only while they wait, so a send whose receive is ready arrives.
  if (comm.asyncError == ncclSuccess && (!comm.ended || transfer.isSend) && tryToDeliver(transfer))
    return true;
  // An abort or an error ends the kernel, which its stream cannot tell from success.
  return transfer.done = comm.ended || comm.asyncError != ncclSuccess;
}

} // namespace cudamodel

using namespace cudamodel;

ncclResult_t ncclGroupStart() {
  ++openGroup.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  ApiCall call(__func__);
  if (openGroup.depth-- == 0)
    fault("ncclGroupEnd without ncclGroupStart");
  return flush(call);
}

// As sends from the root, but collectives have their own links, which are not modelled.
ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  ApiCall call(__func__);
  requireIdle(call, comm);
  if (sendbuff != recvbuff)
    fault("a broadcast that is not in place is not modelled");
  const auto links = comm->links;
  ++openGroup.depth;
  for (int peer = 0; peer < std::ssize(comm->clique->members); ++peer)
    if (peer != comm->rank && (peer == root || comm->rank == root))
      post(call, {comm, /*isSend=*/peer != root, peer, recvbuff, count, datatype}, stream);
  --openGroup.depth;
  comm->links = links;
  return flush(call);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  ApiCall call(__func__);
  return post(call, {comm, /*isSend=*/true, peer, sendbuff, count, datatype}, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  ApiCall call(__func__);
  return post(call, {comm, /*isSend=*/false, peer, recvbuff, count, datatype}, stream);
}
