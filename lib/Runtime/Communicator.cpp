#include "shardroute/Runtime/Communicator.h"

#include "shardroute/Runtime/Errors.h"

#include <algorithm>

namespace shardroute::runtime {

void Communicator::exchange(const Exchange &exchange) {
  if (status().ok()) {
    Traffic traffic{exchange.continues ? 0 : 1, 0};
    for (int peer = 0; peer < size_; ++peer)
      traffic.bytesSent += peer == rank_ ? 0 : exchange.sends[peer].bytes;
    count(traffic);
    abort(doExchange(exchange));
  }
  if (!status().ok())
    std::ranges::fill(exchange.arrived, 0);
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
  abort(doConceal(name));
}

void Communicator::countReplay(Traffic traffic) { count(traffic); }

void Communicator::count(Traffic traffic) {
  ++steps_;
  for (Communicator *whole = this; whole; whole = whole->parent_) {
    whole->traffic_.collectives += traffic.collectives;
    whole->traffic_.bytesSent += traffic.bytesSent;
  }
}

Result<Communicator *> Communicator::split(int color, int key) {
  ++steps_;
  SHARDROUTE_TRY(drain());
  Result<std::unique_ptr<Communicator>> part = doSplit(color, key);
  abort(part.status());
  SHARDROUTE_TRY(status());
  if (!*part)
    return nullptr;
  (*part)->world_ = world_;
  (*part)->parent_ = this;
  return world_->parts_.emplace_back(std::move(*part)).get();
}

Status Communicator::shareBytes(const char *name, const void *mine, void *all, int64_t bytes) {
  std::vector<Block> sends(size_, {0, bytes}), receives(size_);
  for (int peer = 0; peer < size_; ++peer)
    receives[peer] = {peer * bytes, bytes};
  return doExchange(
      {name, static_cast<const std::byte *>(mine), sends, static_cast<std::byte *>(all), receives});
}

Status Communicator::drain() {
  if (status().ok())
    abort(world_->doDrain());
  return status();
}

void Communicator::abort(Status reason) {
  if (reason.ok() || !status().ok())
    return;
  world_->status_ = std::move(reason);
  world_->doAbort(status());
  for (const std::unique_ptr<Communicator> &part : world_->parts_)
    part->doAbort(status());
  world_->outlastReaders();
  for (const std::unique_ptr<Communicator> &part : world_->parts_)
    part->outlastReaders();
}

Result<Buffer> allocateReadable(Communicator &communicator, Device &device, int64_t bytes) {
  if (bytes < 0)
    return invalidArgument("the size to allocate must be at least 0 bytes, but got ", bytes);
  return communicator.sharing() == Sharing::Allocated ? communicator.allocateShared(bytes)
                                                      : device.allocate(bytes);
}

} // namespace shardroute::runtime
