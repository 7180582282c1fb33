#include "Comm/NCCL/ProcessPeers.h"

#include "shardroute/Core/Errors.h"

#include <map>

namespace shardroute::runtime::cuda {

std::shared_ptr<ProcessPeers> ProcessPeers::enrol(const ncclUniqueId &id) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<ProcessPeers>> byId;
  const std::scoped_lock lock(mutex);
  std::erase_if(byId, [](const auto &entry) { return entry.second.expired(); });
  std::weak_ptr<ProcessPeers> &known = byId[{id.internal, sizeof(id.internal)}];
  std::shared_ptr<ProcessPeers> peers = known.lock();
  if (!peers)
    known = peers = std::make_shared<ProcessPeers>(0);
  ++peers->members_;
  return peers;
}

Status ProcessPeers::failure() {
  std::scoped_lock lock(mutex_);
  return failure_;
}

void ProcessPeers::fail(const Status &reason) {
  std::scoped_lock lock(mutex_);
  if (failure_.ok())
    failure_ = reason;
}

void ProcessPeers::leave(int rank, int64_t steps) {
  std::scoped_lock lock(mutex_);
  if (steps < fewestSteps_) {
    fewestSteps_ = steps;
    firstToLeave_ = rank;
  }
}

Status ProcessPeers::check(int64_t steps) {
  std::scoped_lock lock(mutex_);
  if (failure_.ok() && steps > fewestSteps_)
    return aborted("rank ", firstToLeave_, " has left the world");
  return failure_;
}

} // namespace shardroute::runtime::cuda
