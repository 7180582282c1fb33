// An all-gather up and down a binary tree. A rank has at most three links and four groups for it,
// however large the world is.
#pragma once

#include "Comm/NCCL/Connection.h"
#include "shardroute/Runtime/Device/Device.h"

#include <vector>

namespace shardroute::runtime::cuda {

class Relay {
public:
  static Result<Relay> create(Connection &connection, Device &device);

  /// `all` has `bytes` for each rank, and this rank's are there already. With none, it is a
  /// barrier.
  Status enqueue(const char *name, int64_t steps, std::byte *all, int64_t bytes);

private:
  /// Its root is its first rank, so a subtree's blocks lie together.
  struct Subtree {
    int root, end;
  };

  Relay(Connection &connection, Buffer aborts);

  HostWord *abortWord(size_t number) const {
    return reinterpret_cast<HostWord *>(aborts_.get()) + number;
  }
  void mergeAborts();
  void send(int peer, const std::byte *data, int64_t bytes);
  /// `neighbour` is 0 for the parent, and counts the children from 1.
  void receive(size_t neighbour, int peer, std::byte *data, int64_t bytes);

  Connection &connection_;
  /// An abort ends a receive without its data, and the sends that were enqueued after it still
  /// pass on whatever lay there. So a word that tells of any abort goes with each block.
  Buffer aborts_;
  Subtree own_;
  /// Negative on the root.
  int parent_ = -1;
  std::vector<Subtree> children_;
};

} // namespace shardroute::runtime::cuda
