// `PeerMemory` on CUDA: the windows of a node's ranks, as one of them has mapped them.
#pragma once

#include "Comm/NCCL/Connection.h"
#include "Device/CUDA/VirtualMemory.h"
#include "shardroute/Runtime/Comm/Communicator.h"

namespace shardroute::runtime::cuda {

class Windows final : public PeerMemory {
public:
  /// Collective. Maps the windows, and passes a pattern between each two. All ranks succeed, or all
  /// get the same error.
  static Result<std::unique_ptr<Windows>> create(const Founders &world, Communicator &communicator,
                                                 Connection &connection, Device &device);

  Status reserve(const Founders &world, int64_t bytes) override;
  int64_t reservedBytes() const override { return bytes_; }
  Mates matesOf(std::span<const int> ranks) const override;
  void barrier(const Mates &mates, const Rendezvous &rendezvous) override;

private:
  Windows(Communicator &communicator, Connection &connection);

  Stream &stream() const { return *connection_.stream(); }
  Status reserveAddresses();
  /// Collective. Adds a piece of this size to every window, but may leave some of them shorter.
  Status extend(const Founders &world, int64_t bytes);
  Status probe(const Founders &world, Device &device);

  Communicator &communicator_;
  Connection &connection_;
  /// The ranks that map each other, by seat.
  Span run_;
  std::vector<std::unique_ptr<AddressRange>> ranges_;
  int64_t granularity_ = 1, bytes_ = 0;
};

} // namespace shardroute::runtime::cuda
