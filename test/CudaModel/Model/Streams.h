// Streams and graphs: queues of operations, which run only when the host asks after them.
#pragma once

#include "CudaModel/Model/Machine.h"
#include "CudaModel/Model/SharedAccesses.h"

#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace cudamodel {

/// One side of a message.
struct Transfer {
  ncclComm_t comm;
  bool isSend;
  int peer;
  const void *buffer;
  size_t count;
  ncclDataType_t type;
  /// Counts the transfers that have been captured on this link, or is 0 for an eager one.
  int64_t capture = 0;
  bool done = false;
};

/// Work on one GPU, or a group of transfers, which holds its stream until all are done.
struct Operation {
  std::function<void(int gpu)> work;
  std::vector<Transfer> transfers;
  /// If set, the stream stands still until this is true.
  std::shared_ptr<const bool> awaited;
  /// For transfers between GPUs: set at their end, and that flag of those that the GPU was given
  /// before, if they belong to another communicator.
  std::shared_ptr<bool> ended;
  std::shared_ptr<const bool> rivalEnded;
  /// For the end of a launch: what its graph holds.
  std::vector<std::shared_ptr<void>> userObjects;
  /// Of a kernel that waits for another GPU, which holds its stream meanwhile.
  Sleepers sleepers;
};

} // namespace cudamodel

// NOLINTBEGIN(readability-identifier-naming): CUDA's handles point to structs of these names.

struct CUgraph_st {
  int gpu;
  std::vector<cudamodel::Operation> operations;
  /// The streams that have entered its capture through an event, and have not been joined.
  int forks = 0;
  std::vector<std::shared_ptr<void>> userObjects;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int gpu;
  bool destroyed = false;
  std::deque<cudamodel::Operation> queue;
  /// Where operations go instead, under capture.
  CUgraph_st *capture = nullptr;
  /// The communicator that has returned `ncclInProgress` for a group, and may not have enqueued it.
  ncclComm_t awaitedNccl = nullptr;
};

// NOLINTEND(readability-identifier-naming)

namespace cudamodel {

/// These two replace the legacy default stream by that of the current GPU.
void requireUsable(const ApiCall &call, cudaStream_t &stream);
void requireUncaptured(const ApiCall &call, cudaStream_t &stream);
/// For calls that CUDA holds to be unsafe while a capture is under way on any stream.
void forbidDuringCapture(const ApiCall &call);

void enqueue(const ApiCall &call, cudaStream_t stream, Operation operation);
void synchronize(ApiCall &call, cudaStream_t stream);
/// Runs the streams as far as they can go, but no further once `reached` holds.
void runUntil(const bool &reached);
void synchronizeGpu(ApiCall &call, int gpu);
/// For calls that may wait for each other GPU of the process that has peer access to this one.
void synchronizePeers(ApiCall &call, int gpu);

} // namespace cudamodel
