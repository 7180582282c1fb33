#include "shardroute/Runtime/Comm/Communicator.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Runtime/Device/Trace.h"

#include <algorithm>

namespace shardroute::runtime {

Communicator::Communicator(Communicator &world, const Members &members)
    : rank_(static_cast<int>(std::ranges::find(members, world.rank()) - members.begin())),
      size_(static_cast<int>(members.size())), world_(&world), members_(members) {}

Communicator &Communicator::group(const Members &members) {
  auto found = world_->groups_.find(members);
  if (found == world_->groups_.end())
    found = world_->groups_.emplace(members, world_->makeGroup(members)).first;
  return *found->second;
}

void Communicator::dryRun(const std::function<void()> &issue) {
  isDryRun_ = true;
  issue();
  isDryRun_ = false;
}

void Communicator::exchange(const Exchange &exchange) {
  if (world_->isDryRun_)
    return noteLinks(exchange);
  if (status().ok()) {
    Traffic traffic{exchange.continues ? 0 : 1, 0};
    for (int peer = 0; peer < size_; ++peer) {
      traffic.bytesSent += peer == rank_ ? 0 : exchange.sends[peer].bytes;
      traffic.networkBytesSent += isOnAnotherNode(peer) ? exchange.sends[peer].bytes : 0;
    }
    count(traffic);
    Trace::Span span(exchange.name, traffic.bytesSent);
    ExchangeLog *log = exchange.logged ? world_->log_ : nullptr;
    const auto begin = log ? ExchangeLog::Clock::now() : ExchangeLog::Clock::time_point();
    abort(doExchange(exchange));
    if (log) {
      log->entries.push_back({exchange.name, exchange.type, exchange.continues, /*inPlace=*/false,
                              begin, ExchangeLog::Clock::now(), traffic.bytesSent,
                              log->splits.size(), exchange.sends.size()});
      logSplits(exchange);
    }
  }
  if (!status().ok())
    std::ranges::fill(exchange.arrived, 0);
}

void Communicator::finish(const Exchange &exchange) {
  if (!status().ok() || world_->isDryRun_)
    return;
  ExchangeLog *log = world_->log_;
  const auto begin = log ? ExchangeLog::Clock::now() : ExchangeLog::Clock::time_point();
  abort(doFinish(exchange));
  // The work that it overlapped is no part of its time.
  if (log)
    log->entries.back().end += ExchangeLog::Clock::now() - begin;
}

void Communicator::logSplits(const Exchange &exchange) {
  for (int peer = 0; peer < size_; ++peer)
    world_->log_->splits.push_back(
        {worldRankOf(peer), exchange.sends[peer].bytes,
         exchange.isRagged() ? exchange.arrived[peer] : exchange.receives[peer].bytes});
}

Result<Buffer> Communicator::allocateShared(int64_t /*bytes*/) {
  return Status(StatusCode::Unavailable, "this world has no shared memory to allocate");
}

bool Communicator::isShared(const void *data, int64_t bytes) const {
  if (sharing() == Sharing::None || bytes < 0)
    return false;
  if (sharing() == Sharing::Everything || bytes == 0)
    return true;
  std::span<const std::byte> range = sharedRange();
  // An address below the range wraps around to a large offset.
  size_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(range.data());
  return offset < range.size() && static_cast<size_t>(bytes) <= range.size() - offset;
}

void Communicator::expose(const char *name, const Exposure &mine, std::span<Exposure> all) {
  // `mine` may be an entry of `all`.
  const Exposure own = mine;
  if (status().ok()) {
    count({1, 0});
    Trace::Span span("barrier", 0);
    if (ExchangeLog *log = world_->log_) {
      const int splits = log->splitsReads ? size_ : 0;
      log->entries.push_back({.name = name,
                              .type = ElementType::I8,
                              .inPlace = true,
                              .begin = ExchangeLog::Clock::now(),
                              .firstSplit = log->splits.size(),
                              .splits = static_cast<size_t>(splits)});
      for (int peer = 0; peer < splits; ++peer)
        log->splits.push_back({worldRankOf(peer), 0, 0});
    }
    abort(doExpose(name, own, all));
  }
  if (!status().ok())
    std::ranges::fill(all, Exposure{});
  all[rank_] = own;
}

Status Communicator::doExpose(const char *name, const Exposure & /*mine*/,
                              std::span<Exposure> /*all*/) {
  return aborted(name, ": the ranks of this backend cannot read each other's memory");
}

void Communicator::conceal(const char *name, int64_t bytesRead) {
  if (!status().ok())
    return;
  count({0, bytesRead});
  Trace::Span span("barrier", bytesRead);
  abort(doConceal(name));
  if (ExchangeLog *log = world_->log_) {
    log->entries.back().end = ExchangeLog::Clock::now();
    log->entries.back().bytesSent = bytesRead;
  }
}

int64_t Communicator::countVisit(const char *name, int firstMate, int mates, bool continues) {
  if (world_->isDryRun_ || !status().ok())
    return -1;
  count({continues ? 0 : 1, 0});
  ExchangeLog *log = world_->log_;
  if (!log)
    return -1;
  const auto now = ExchangeLog::Clock::now();
  log->entries.push_back({name, ElementType::I8, continues, /*inPlace=*/true, now, now, 0,
                          log->splits.size(), static_cast<size_t>(mates)});
  for (int mate = 0; mate < mates; ++mate)
    log->splits.push_back({worldRankOf(firstMate + mate), 0, 0});
  return std::ssize(log->entries) - 1;
}

bool Communicator::isOnAnotherNode(int peer) const {
  const int own = world_->rank_, other = worldRankOf(peer);
  const int64_t assumed = world_->assumedRanksPerNode_;
  return assumed ? own / assumed != other / assumed : !nodes().areTogether(own, other);
}

void Communicator::countReplay(Traffic traffic) {
  count(traffic);
  if (ExchangeLog *log = world_->log_)
    ++log->replays;
}

void Communicator::count(Traffic traffic) {
  ++world_->steps_;
  world_->traffic_.collectives += traffic.collectives;
  world_->traffic_.bytesSent += traffic.bytesSent;
  world_->traffic_.networkBytesSent += traffic.networkBytesSent;
}

Status Communicator::drain() {
  if (status().ok())
    abort(world_->doDrain());
  return status();
}

Status Communicator::await(const Readback &readback) {
  if (status().ok())
    abort(world_->doAwait(readback));
  return status();
}

void Communicator::abort(Status reason) {
  if (reason.ok() || !status().ok())
    return;
  world_->status_ = std::move(reason);
  world_->doAbort(status());
  for (const auto &[members, group] : world_->groups_)
    group->doAbort(status());
  world_->outlastReaders();
  for (const auto &[members, group] : world_->groups_)
    group->outlastReaders();
}

Result<Buffer> allocateReadable(Communicator &communicator, Device &device, int64_t bytes) {
  if (bytes < 0)
    return invalidArgument("the size to allocate must be at least 0 bytes, but got ", bytes);
  return communicator.sharing() == Sharing::Allocated ? communicator.allocateShared(bytes)
                                                      : device.allocate(bytes);
}

} // namespace shardroute::runtime
