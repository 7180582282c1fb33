// Non-blocking NCCL communicators.
#pragma once

#include "Comm/NCCL/Polling.h"

#include <nccl.h>

#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

namespace shardroute::runtime::cuda {

/// Accepts `ncclInProgress`, after which the communicator must be polled.
Status checked(ncclResult_t code, const char *what);

/// Refuses a library that is too old.
Status verifyNcclVersion();

/// Whether the last call on `comm` is done with, or the error that NCCL has met since.
Result<bool> isReady(ncclComm_t comm);

/// One side of a message, which is not empty.
struct Transfer {
  bool isSend;
  int peer;
  const void *data;
  int64_t bytes;
};

/// Owns a communicator, and lets one thread at a time into it, as NCCL requires. One that is
/// dropped without `destroy` is aborted.
class Nccl {
public:
  /// The ranks from `firstRank` on, one on each of `gpus`, of the `size` ranks that share `id`.
  static Result<std::vector<std::unique_ptr<Nccl>>>
  join(const ncclUniqueId &id, int size, int firstRank, std::span<const int> gpus, Timeout timeout);

  Nccl(int rank, int size) : rank_(rank), size_(size) {}
  Nccl(const Nccl &) = delete;
  Nccl &operator=(const Nccl &) = delete;
  ~Nccl();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Starts to enqueue one group, which is on the stream once `isReady`.
  Status post(std::span<const Transfer> transfers, cudaStream_t stream);
  Result<bool> isReady() const;

  /// Needs a drained stream. Waits for the graphs that refer to it, and for the ranks of its node.
  void destroy();
  /// Ends the communicator's kernels, and returns at once.
  void abort();

private:
  int rank_, size_;
  mutable std::mutex mutex_;
  ncclComm_t handle_ = nullptr;
  std::jthread aborter_;
};

} // namespace shardroute::runtime::cuda
