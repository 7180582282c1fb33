#include "shardroute/Runtime/Communicator.h"

namespace shardroute::runtime {

void Communicator::exchange(const Exchange &exchange) {
  if (!status_.ok())
    return;
  traffic_.collectives += exchange.continues ? 0 : 1;
  for (int peer = 0; peer < size_; ++peer)
    traffic_.bytesSent += peer == rank_ ? 0 : exchange.sends[peer].bytes;
  abort(doExchange(exchange));
}

Status Communicator::drain() {
  if (status_.ok())
    abort(doDrain());
  return status_;
}

void Communicator::abort(Status reason) {
  if (reason.ok() || !status_.ok())
    return;
  status_ = std::move(reason);
  doAbort(status_);
}

} // namespace shardroute::runtime
