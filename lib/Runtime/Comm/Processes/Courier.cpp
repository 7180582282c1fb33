#include "Comm/Processes/Courier.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace shardroute::runtime {
namespace {

/// A few KiB cost less than a second round, unless they go to very many ranks.
int64_t smallBytesAmong(int ranks) { return std::clamp((128 << 10) / ranks, 64, 4096); }

Status asAbort(const Status &status) { return status.ok() ? status : aborted(status.message()); }

} // namespace

Courier::Courier(std::shared_ptr<Transport> transport, int partners,
                 std::chrono::milliseconds timeout)
    : transport_(std::move(transport)), timeout_(timeout),
      smallBytes_(smallBytesAmong(transport_->size())),
      frameBytes_(int64_t{sizeof(Envelope)} + smallBytes_), outgoing_(partners * frameBytes_),
      incoming_(outgoing_) {
  sends_.reserve(partners);
  receives_.reserve(partners);
}

Status Courier::post(const Delivery &delivery, std::span<const Partner> partners) {
  for (int64_t offset = 0; Partner partner : partners) {
    const Envelope envelope = delivery.envelopeFor(partner);
    std::byte *frame = outgoing_.data() + offset;
    std::memcpy(frame, &envelope, sizeof(envelope));
    if (envelope.bytes > 0 && envelope.bytes <= smallBytes_)
      std::memcpy(frame + sizeof(envelope), delivery.exchange().source(partner.member),
                  envelope.bytes);
    sends_.push_back({partner.rank, frame, frameBytes_});
    receives_.push_back({partner.rank, incoming_.data() + offset, frameBytes_});
    offset += frameBytes_;
  }
  return start();
}

Status Courier::meet(const Delivery &delivery, std::span<const Partner> partners) {
  SHARDROUTE_TRY(finish(timeout_));
  const Exchange &exchange = delivery.exchange();
  for (const std::byte *next = incoming_.data(); Partner partner : partners) {
    const std::byte *frame = std::exchange(next, next + frameBytes_);
    Envelope theirs;
    std::memcpy(&theirs, frame, sizeof(theirs));
    SHARDROUTE_TRY(delivery.accept(partner, theirs));
    if (theirs.bytes > smallBytes_)
      receives_.push_back({partner.rank, exchange.destination(partner.member), theirs.bytes});
    else if (theirs.bytes > 0)
      std::memcpy(exchange.destination(partner.member), frame + sizeof(theirs), theirs.bytes);
    if (const int64_t bytes = exchange.sends[partner.member].bytes; bytes > smallBytes_)
      sends_.push_back(
          {partner.rank, const_cast<std::byte *>(exchange.source(partner.member)), bytes});
  }
  return start();
}

void Courier::abandon() { static_cast<void>(finish(std::chrono::milliseconds(1))); }

Status Courier::start() {
  isUnderWay_ = !sends_.empty() || !receives_.empty();
  Status started = isUnderWay_ ? transport_->start(sends_, receives_) : Status();
  sends_.clear();
  receives_.clear();
  return asAbort(started);
}

Status Courier::finish(std::chrono::milliseconds timeout) {
  return std::exchange(isUnderWay_, false) ? asAbort(transport_->finish(timeout)) : Status();
}

} // namespace shardroute::runtime
