#include "Comm/NCCL/Connection.h"

#include <optional>

namespace shardroute::runtime::cuda {

Connection::Connection(std::unique_ptr<Nccl> nccl, std::shared_ptr<Stream> stream,
                       PinnedMemory vitals, Timeout timeout, std::shared_ptr<ProcessPeers> peers)
    : stream_(std::move(stream)), vitals_(std::move(vitals)), nccl_(std::move(nccl)),
      peers_(std::move(peers)), watchdog_(*new (vitals_.get()) Vitals{}, timeout) {
  group_.reserve(2 * static_cast<size_t>(size()));
  isOpen_.fill(std::vector<bool>(size()));
}

Result<std::unique_ptr<Connection>> Connection::create(std::unique_ptr<Nccl> nccl,
                                                       std::shared_ptr<Stream> stream,
                                                       Timeout timeout,
                                                       std::shared_ptr<ProcessPeers> peers) {
  SHARDROUTE_TRY_VALUE(vitals, allocatePinned(stream->gpu(), sizeof(Vitals)));
  std::unique_ptr<Connection> made(new Connection(std::move(nccl), std::move(stream),
                                                  std::move(vitals), timeout, std::move(peers)));
  if (made->size() == 1)
    return made;
  Connection &self = *made;
  auto check = [&self] {
    if (const int other = self.rankIn(&Vitals::strayedSeat); other >= 0)
      return aborted("ranks ", std::min(self.rank(), other), " and ", std::max(self.rank(), other),
                     " called different plans, or one has skipped a call, but all must make the "
                     "same calls in the same order");
    const Status broken = self.nccl_->isReady().status();
    return broken.ok() ? self.peers_->failure() : broken;
  };
  Status started =
      self.watchdog_.start({check, [&self](const Status &reason) { self.abort(reason); },
                            [&self] { return self.awaitedRank("a peer"); }});
  if (started.ok())
    return made;
  self.abort(started);
  return started;
}

Connection::~Connection() {
  watchdog_.stop();
  OnGpu current(stream_->gpu());
  nccl_->destroy();
}

void Connection::add(const Transfer &transfer) {
  if (transfer.bytes > 0)
    group_.push_back(transfer);
}

Status Connection::enqueueGroup(const char *name, int64_t steps) {
  const Status posted = firstFailure(group_.empty() ? stream_->status() : postGroup(name, steps));
  group_.clear();
  return posted;
}

Status Connection::postGroup(const char *name, int64_t steps) {
  SHARDROUTE_TRY(failure());
  bool hasPeers = false;
  std::optional<Watchdog::SetUp> opening;
  for (const Transfer &transfer : group_) {
    if (transfer.peer == rank())
      continue;
    hasPeers = true;
    if (!isOpen(transfer.isSend, transfer.peer) && !opening)
      opening.emplace(watchdog_);
    isOpen_[transfer.isSend][transfer.peer] = true;
  }

  OnGpu current(stream_->gpu());
  Range range(name);
  if (hasPeers)
    mark(name);
  SHARDROUTE_TRY(stream_->status());
  SHARDROUTE_TRY(nccl_->post(group_, stream_->handle()));
  // This waits for NCCL's own thread to enqueue, so that later kernels follow the exchange. It
  // waits for peers only when a link is new.
  SHARDROUTE_TRY(await("NCCL to enqueue", steps, [&] { return nccl_->isReady(); }));
  if (hasPeers)
    mark(nullptr);
  return stream_->status();
}

// Not on the stream for kernels, which steps aside while an exchange overlaps them.
void Connection::mark(const char *exchange) {
  stream_->enqueue("marking an exchange", [&](cudaStream_t) {
    return markExchange(stream_->handle(), vitals(), exchange);
  });
}

// All who might take the stream's later work for valid are told before it is let go.
void Connection::abort(const Status &reason) {
  const std::scoped_lock lock(mutex_);
  if (!failure_.ok())
    return;
  failure_ = reason;
  std::atomic_ref(vitals()->ownAbort) = rank() + 1;
  if (alarm_)
    alarm_(reason);
  peers_->fail(reason);
  nccl_->abort();
  std::atomic_ref(vitals()->isReleased) = 1;
}

Status Connection::failure() const {
  if (std::atomic_ref(vitals()->ownAbort)) {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }
  if (const int other = rankIn(&Vitals::expiredSeat); other >= 0)
    return aborted("the GPU has given up waiting for rank ", other);
  const HostWord known = std::atomic_ref(vitals()->knownAbort);
  if (!known)
    return {};
  const Status told = peers_->failure();
  return told.ok() ? aborted("rank ", known - 1, " has aborted the world") : told;
}

int Connection::rankIn(HostWord Vitals::*seat) const {
  const HostWord stored = std::atomic_ref(vitals()->*seat);
  return stored ? firstSeated_ + static_cast<int>(stored) - 1 : -1;
}

std::string Connection::awaitedRank(const char *otherwise) const {
  const int other = rankIn(&Vitals::awaitedSeat);
  return other >= 0 ? concat("rank ", other) : otherwise;
}

Status Connection::firstFailure(const Status &latest) const {
  const Status first = failure();
  return first.ok() ? latest : first;
}

void Connection::setAlarm(Alarm alarm) {
  const std::scoped_lock lock(mutex_);
  alarm_ = std::move(alarm);
}

} // namespace shardroute::runtime::cuda
