// A `Communicator` on NCCL.
#pragma once

#include "Comm/NCCL/Connection.h"
#include "Comm/NCCL/Relay.h"
#include "Comm/NCCL/Windows.h"
#include "shardroute/Runtime/Comm/Communicator.h"

#include <memory>
#include <set>

namespace shardroute::runtime::cuda {

class NcclCommunicator final : public Communicator {
public:
  static Result<std::unique_ptr<Communicator>> create(std::unique_ptr<Connection> connection,
                                                      Device &device);

  Connection &connection() { return *shared_->connection; }

  /// Gives the world its peer memory, or the reason why it has none.
  void usePeerMemory(Result<std::unique_ptr<Windows>> windows);
  Result<PeerMemory *> peerMemory() override;

  Status setUp(const std::function<Status()> &work) override;
  void openLinks(const std::function<void()> &issue) override;
  bool hasLinksFor(const std::function<void()> &issue) override;
  void meetProcessPeers(const char *name) override;
  void endWorld(const std::function<void()> &destroy) override;

private:
  /// A group uses the world's links, since others would need their own buffers on the GPU.
  struct Shared {
    std::unique_ptr<Connection> connection;
    Relay relay;
    /// A byte to send, and one to receive from each rank.
    Buffer greetings;
    /// Those that a dry run has found closed: whether this rank sends, and the peer.
    std::set<std::pair<bool, int>> wantedLinks;
    Result<std::unique_ptr<Windows>> windows = Status(StatusCode::Unavailable, "the world is new");
  };

  explicit NcclCommunicator(std::shared_ptr<Shared> shared);
  NcclCommunicator(NcclCommunicator &world, const Members &members);

  Stream &stream() { return *connection().stream(); }

  Status doExchange(const Exchange &exchange) override;
  Status doFinish(const Exchange &exchange) override;
  void noteLinks(const Exchange &exchange) override;
  Status backgroundFailure() const override { return shared_->connection->failure(); }
  std::unique_ptr<Communicator> makeGroup(const Members &members) override;
  Status doDrain() override;
  Status doAwait(const Readback &readback) override;
  void doAbort(const Status &reason) override;

  Status enqueueBlocks(const Exchange &exchange);
  Status enqueueRelay(const Exchange &exchange);
  template <typename Query>
  Status awaitStream(const char *awaited, Query query);

  std::shared_ptr<Shared> shared_;
};

} // namespace shardroute::runtime::cuda
