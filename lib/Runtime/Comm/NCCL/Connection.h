// A rank's use of NCCL, which its world and its groups share: the links, the watchdog over them,
// and their one failure.
#pragma once

#include "Comm/NCCL/Nccl.h"
#include "Comm/NCCL/ProcessPeers.h"
#include "Comm/NCCL/Watchdog.h"
#include "Device/CUDA/PinnedMemory.h"
#include "Device/CUDA/Stream.h"

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace shardroute::runtime::cuda {

class Connection {
public:
  using Alarm = std::function<void(const Status &)>;

  static Result<std::unique_ptr<Connection>> create(std::unique_ptr<Nccl> nccl,
                                                    std::shared_ptr<Stream> stream, Timeout timeout,
                                                    std::shared_ptr<ProcessPeers> peers);
  Connection(const Connection &) = delete;
  Connection &operator=(const Connection &) = delete;
  /// The stream has been drained. Aborting instead could drop data that is still on its way.
  ~Connection();

  int rank() const { return nccl_->rank(); }
  int size() const { return nccl_->size(); }
  const std::shared_ptr<Stream> &stream() const { return stream_; }
  ProcessPeers &processPeers() { return *peers_; }
  Watchdog &watchdog() { return watchdog_; }
  /// The rank that has seat 0 in this rank's barriers.
  void setFirstSeated(int rank) { firstSeated_ = rank; }
  Vitals *vitals() const { return static_cast<Vitals *>(vitals_.get()); }

  /// These add to the next group. An empty message is left out, on both sides.
  void send(int peer, const void *data, int64_t bytes) { add({true, peer, data, bytes}); }
  void receive(int peer, void *data, int64_t bytes) { add({false, peer, data, bytes}); }
  /// Enqueues that group, and allocates nothing. `name` is a static string, and `steps` as in
  /// `Communicator`.
  Status enqueueGroup(const char *name, int64_t steps);
  bool isOpen(bool isSend, int peer) const { return isOpen_[isSend][peer]; }

  /// Polls `query`, which gives a `Result<bool>`, until it holds or the connection fails.
  template <typename Query>
  Status await(const char *awaited, int64_t steps, Query query) {
    auto name = [&] { return awaitedRank(awaited); };
    return pollUntil(watchdog_.timeout(), name, [&]() -> Result<bool> {
      // In this order, since an abort ends NCCL's kernel as if it had succeeded.
      Result<bool> done = query();
      SHARDROUTE_TRY(firstFailure(nccl_->isReady().status()));
      if (done.ok() && !*done)
        SHARDROUTE_TRY(peers_->check(steps));
      return done;
    });
  }

  // Any thread may call the rest.

  /// Ends the exchanges that are under way or enqueued, and returns at once.
  void abort(const Status &reason);
  /// The reason for this rank's abort, or that a relay has told of another's.
  Status failure() const;
  void setAlarm(Alarm alarm);

private:
  Connection(std::unique_ptr<Nccl> nccl, std::shared_ptr<Stream> stream, PinnedMemory vitals,
             Timeout timeout, std::shared_ptr<ProcessPeers> peers);

  void add(const Transfer &transfer);
  Status postGroup(const char *name, int64_t steps);
  void mark(const char *exchange);
  /// The rank whose seat a barrier has stored there, or -1.
  int rankIn(HostWord Vitals::*seat) const;
  /// Names the rank that a barrier is waiting for, if there is one.
  std::string awaitedRank(const char *otherwise) const;
  /// After an abort, whatever else fails is only its echo.
  Status firstFailure(const Status &latest) const;

  /// These come first, so that they outlive the kernels that an abort is ending.
  std::shared_ptr<Stream> stream_;
  PinnedMemory vitals_;
  std::unique_ptr<Nccl> nccl_;
  std::shared_ptr<ProcessPeers> peers_;
  std::vector<Transfer> group_;
  /// For receiving and for sending, by peer.
  std::array<std::vector<bool>, 2> isOpen_;

  std::atomic<int> firstSeated_ = 0;
  mutable std::mutex mutex_;
  Status failure_;
  Alarm alarm_;
  Watchdog watchdog_;
};

} // namespace shardroute::runtime::cuda
