// The seam for moving bytes between ranks.
#pragma once

#include "shardroute/Executable.h"
#include "shardroute/Status.h"

#include <cstddef>
#include <cstdint>
#include <span>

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
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Collective, even for a rank that has nothing to send or receive. The buffers are device
  /// memory, and the exchange is ordered with the device's kernels. Allocates nothing. A failure
  /// is kept in `status`, and makes later exchanges do nothing.
  void exchange(const Exchange &exchange);

  /// Waits until everything issued so far, kernels included, is done, or the time-out has passed.
  Status drain();

  /// Gives up on the world, if it has not failed already.
  void abort(Status reason);
  const Status &status() const { return status_; }

  /// Totals since the communicator was made.
  Traffic traffic() const { return traffic_; }

private:
  virtual Status doExchange(const Exchange &exchange) = 0;
  /// Backends whose exchanges are done when they return need not override this.
  virtual Status doDrain() { return {}; }
  /// Called once, on the first failure, to release peers or resources.
  virtual void doAbort(const Status & /*reason*/) {}

  int rank_;
  int size_;
  Status status_;
  Traffic traffic_;
};

} // namespace shardroute::runtime
