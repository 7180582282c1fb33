// Exchanges with the ranks that only the transport reaches.
#pragma once

#include "Comm/Processes/Envelope.h"
#include "shardroute/Runtime/Comm/Transport.h"

namespace shardroute::runtime {

/// A transport may end the process when a message does not fit its receive. So a step starts with
/// a frame of fixed size in each direction, which has the envelope and a small block. Larger blocks
/// follow in a second round, once both ends know their sizes.
class Courier {
public:
  Courier(std::shared_ptr<Transport> transport, int partners, std::chrono::milliseconds timeout);

  /// These three make one step. The first does not wait.
  Status post(const Delivery &delivery, std::span<const Partner> partners);
  Status meet(const Delivery &delivery, std::span<const Partner> partners);
  Status complete() { return finish(timeout_); }

  /// Gives up on what is under way, so that the transport lets go of its memory.
  void abandon();

private:
  Status start();
  Status finish(std::chrono::milliseconds timeout);

  std::shared_ptr<Transport> transport_;
  std::chrono::milliseconds timeout_;
  int64_t smallBytes_, frameBytes_;
  std::vector<std::byte> outgoing_, incoming_;
  /// The round that is about to start.
  std::vector<Transport::Message> sends_, receives_;
  bool isUnderWay_ = false;
};

} // namespace shardroute::runtime
