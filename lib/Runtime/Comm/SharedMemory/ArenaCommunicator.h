// What backends of processes share: reading each other's arenas in place.
#pragma once

#include "Comm/SharedMemory/Arena.h"
#include "Comm/Step.h"
#include "shardroute/Runtime/Comm/Communicator.h"

namespace shardroute::runtime {

/// This rank's arena, if it has one, and those of its peers that it reads.
struct Windows {
  std::shared_ptr<Arena> own;
  /// By rank of the world, with none for this one.
  std::vector<std::optional<ArenaMapping>> peers;
  /// It has at least those of its own node.
  Nodes nodes{};
};

/// Builds `Sharing::Allocated` on a backend's messages.
class ArenaCommunicator : public Communicator {
public:
  Sharing sharing() const final { return windows_ ? Sharing::Allocated : Sharing::None; }
  Result<Buffer> allocateShared(int64_t bytes) final;

protected:
  /// `windows` is null on all ranks or on none.
  ArenaCommunicator(int rank, int size, std::shared_ptr<const Windows> windows);
  ArenaCommunicator(ArenaCommunicator &world, const Members &members);

  /// Differs between groups, and is the same on the members of one.
  unsigned groupTag() const { return groupTag_; }

private:
  /// An exposure as places in its rank's arena, with -1 for null.
  using Offsets = std::array<int64_t, std::tuple_size_v<Exposure>>;

  /// An exchange that peers must be making as the same kind of step.
  virtual Status run(const Exchange &exchange, Step step) = 0;

  Status doExchange(const Exchange &exchange) final { return run(exchange, stepOf(exchange)); }
  Status doExpose(const char *name, const Exposure &mine, std::span<Exposure> all) final;
  Status doConceal(const char *name) final;
  std::span<const std::byte> sharedRange() const final;
  void outlastReaders() final;

  /// Gives every rank's offsets to all. That is a barrier, which orders their memory too.
  Status meet(const char *name, Step step);

  std::shared_ptr<const Windows> windows_;
  unsigned groupTag_ = 0;
  Offsets ownOffsets_{};
  std::vector<Offsets> offsets_ = std::vector<Offsets>(size());
  std::vector<Block> sends_ = std::vector<Block>(size()), receives_ = sends_;
};

} // namespace shardroute::runtime
