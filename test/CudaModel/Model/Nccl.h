// NCCL's communicators, as the other parts of the model see them.
#pragma once

#include "CudaModel/Model/Streams.h"

#include <map>
#include <optional>
#include <thread>

namespace cudamodel {
struct Clique;
} // namespace cudamodel

struct ncclComm { // NOLINT(readability-identifier-naming): NCCL's handles point to this name.
  cudamodel::Clique *clique;
  int rank;
  int gpu;
  bool blocking;
  int channels = 32;
  /// Whether those that are split from it share its abort flag, as `ncclConfig_t::splitShare` asks.
  bool sharesWithParts = false;
  std::shared_ptr<bool> isAborted = std::make_shared<bool>(false);

  /// Destroyed or aborted. The object stays, so that a stale handle is recognized.
  bool ended = false;
  ncclResult_t asyncError = ncclSuccess;
  /// Set while the last call is in progress. It tries to complete that call, and says if it has.
  std::function<bool()> completion;
  /// The thread whose open group holds calls on this communicator.
  std::optional<std::thread::id> groupThread;

  /// The stream of each transfer that has not left it, oldest first.
  std::deque<cudaStream_t> outstanding;
  int64_t graphReferences = 0;
  /// The links that have been set up, by peer and direction, with their captured transfers.
  std::map<std::pair<int, bool>, int64_t> links;
  int64_t splits = 0;
};

namespace cudamodel {

/// The communicators of all ranks that belong together.
struct Clique {
  /// Null for ranks that have not joined yet.
  std::vector<ncclComm_t> members;
};

/// A call needs a live communicator that has no call in progress and that no other thread uses.
void requireIdle(const ApiCall &call, ncclComm_t comm);

/// Ends a call on `comm` that is done once `completion` gives true. A blocking communicator waits
/// for that, at the end of the group if one is open. Any other leaves it to be polled.
ncclResult_t finishCall(ApiCall &call, ncclComm_t comm, std::function<bool()> completion);

// For streams.

/// The others that share a live communicator with `gpu`.
std::set<int> gpusWithPeerAccess(int gpu);
/// Null if the peer has no transfer outstanding, or has ended.
cudaStream_t streamOfPeer(const Transfer &transfer);
/// For a transfer at the head of its stream: moves the data if its partner is at the head of
/// theirs, and says whether the transfer became done.
bool tryToFinish(Transfer &transfer);

} // namespace cudamodel
