#include "shardroute/Runtime/Communicator.h"

#include "shardroute/Runtime/Errors.h"

namespace shardroute::runtime {

void Communicator::exchange(const Exchange &exchange) {
  if (!status().ok())
    return;
  Traffic traffic{exchange.continues ? 0 : 1, 0};
  for (int peer = 0; peer < size_; ++peer)
    traffic.bytesSent += peer == rank_ ? 0 : exchange.sends[peer].bytes;
  count(traffic);
  abort(doExchange(exchange));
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
}

} // namespace shardroute::runtime
