// The seam for moving bytes between ranks.
#pragma once

#include "shardroute/Executable.h"
#include "shardroute/Status.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace shardroute::runtime {

/// A range of bytes within a buffer.
struct Block {
  int64_t offset = 0;
  int64_t bytes = 0;
};

/// `sends[p]` of this rank arrives as `receives[rank()]` of rank p, and the two have the same size,
/// which may be zero. Both lists have one block for every rank, this one included. Blocks that are
/// sent may overlap one another; a block that is received overlaps nothing.
struct Exchange {
  /// A static string, the same on all ranks, for messages and traces.
  const char *name;
  const std::byte *sendBuffer;
  std::span<const Block> sends;
  std::byte *receiveBuffer;
  std::span<const Block> receives;
  /// A later round of a collective that has been counted already.
  bool continues = false;
};

/// Every collective is built from one primitive, so a backend is small and all behave alike.
class Communicator {
public:
  Communicator(int rank, int size) : rank_(rank), size_(size) {}
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Collective, even for a rank that has nothing to send or receive. The buffers are device
  /// memory, and the exchange is ordered with the device's kernels. Allocates nothing. A failure
  /// is kept in `status`, and makes later exchanges do nothing.
  void exchange(const Exchange &exchange);

  /// Collective; may allocate and synchronize. Ranks with the same `color` form a communicator, in
  /// which they are ordered by `key`, then by their rank here. A negative color joins none, and
  /// gives null. The part lives as long as the world's communicator and shares its fate: a failure
  /// of either fails both. Ranks keep one order of exchanges across all their communicators.
  Result<Communicator *> split(int color, int key);

  /// Waits until everything issued so far, kernels included, is done, or the time-out has passed.
  Status drain();

  /// Gives up on the world, if it has not failed already.
  void abort(Status reason);
  const Status &status() const { return world_->status_; }

  /// Totals since the communicator was made, with those of the parts split from it.
  Traffic traffic() const { return traffic_; }
  /// Counts the launch of a graph whose exchanges make this much traffic.
  void countReplay(Traffic traffic);

protected:
  /// The exchanges and replays issued on this very communicator. Ranks in step agree on it.
  int64_t steps() const { return steps_; }
  /// For the world's communicator, all that were split from it or from its parts.
  std::span<const std::unique_ptr<Communicator>> parts() const { return parts_; }

  /// Gives every rank's value, on backends whose exchanges take host memory. It is not traffic.
  template <typename T>
  Result<std::vector<T>> shareFromHost(const char *name, const T &mine) {
    std::vector<T> all(size_);
    Status shared = shareBytes(name, &mine, all.data(), sizeof(T));
    return shared.ok() ? Result<std::vector<T>>(std::move(all)) : shared;
  }

private:
  virtual Status doExchange(const Exchange &exchange) = 0;
  /// Null for a negative color.
  virtual Result<std::unique_ptr<Communicator>> doSplit(int color, int key) = 0;
  /// Called on the world's communicator only. Backends whose exchanges are done when they return
  /// need not override this.
  virtual Status doDrain() { return {}; }
  /// Called once, on the world's first failure, to release peers or resources.
  virtual void doAbort(const Status & /*reason*/) {}

  void count(Traffic traffic);
  Status shareBytes(const char *name, const void *mine, void *all, int64_t bytes);

  int rank_;
  int size_;
  Communicator *world_ = this;
  Communicator *parent_ = nullptr;
  Status status_;
  Traffic traffic_;
  int64_t steps_ = 0;
  /// Last, so that the parts can read the status while they are destroyed.
  std::vector<std::unique_ptr<Communicator>> parts_;
};

} // namespace shardroute::runtime
