// A `Communicator` on NCCL.
#pragma once

#include "CUDA/Nccl.h"
#include "CUDA/Stream.h"
#include "shardroute/Runtime/Communicator.h"

#include <memory>
#include <mutex>

namespace shardroute::runtime::cuda {

/// How the ranks of one process tell each other that one has failed or left. NCCL does not, so
/// without this they would wait out their time-out.
class Departures {
public:
  void fail(const Status &reason);
  void leave(int rank, int64_t steps);
  /// Fails if a rank that has issued this many steps waits in vain.
  Status check(int64_t steps);

private:
  std::mutex mutex_;
  Status failure_;
  /// The rank that left after the fewest steps.
  int firstToLeave_ = 0;
  int64_t fewestSteps_ = INT64_MAX;
};

/// `departures` is null unless all ranks are in this process.
Result<std::unique_ptr<Communicator>> makeNcclCommunicator(std::unique_ptr<Nccl> nccl,
                                                           std::shared_ptr<Stream> stream,
                                                           Timeout timeout,
                                                           std::shared_ptr<Departures> departures);

} // namespace shardroute::runtime::cuda
