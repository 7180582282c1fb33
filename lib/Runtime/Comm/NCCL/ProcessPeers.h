// The ranks of a world that are threads of this process.
#pragma once

#include "shardroute/Status.h"

#include <nccl.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace shardroute::runtime::cuda {

/// NCCL does not tell a rank that another has failed or left, so without this they would wait out
/// their time-out.
class ProcessPeers {
public:
  /// Those of the communicator with this id, with one more member. All must have come before any
  /// of them has joined the communicator.
  static std::shared_ptr<ProcessPeers> enrol(const ncclUniqueId &id);

  explicit ProcessPeers(int members) : members_(members) {}

  bool areSeveral() const { return members_ > 1; }

  void fail(const Status &reason);
  Status failure();
  void leave(int rank, int64_t steps);
  /// Fails if a rank that has issued this many steps waits in vain.
  Status check(int64_t steps);

  /// A barrier in two halves. `arrive` says which meeting this is.
  int64_t arrive() { return arrivals_++ / members_; }
  bool haveAllArrived(int64_t meeting) const { return arrivals_ / members_ > meeting; }

private:
  std::atomic<int64_t> members_, arrivals_ = 0;
  std::mutex mutex_;
  Status failure_;
  /// The rank that left after the fewest steps.
  int firstToLeave_ = 0;
  int64_t fewestSteps_ = INT64_MAX;
};

} // namespace shardroute::runtime::cuda
