#include "Comm/NCCL/Relay.h"

namespace shardroute::runtime::cuda {
namespace {

constexpr int64_t wordBytes = sizeof(HostWord), abortsBytes = (1 + mostRelayNeighbours) * wordBytes;

} // namespace

Relay::Relay(Connection &connection, Buffer aborts)
    : connection_(connection), aborts_(std::move(aborts)), own_{0, connection.size()} {
  auto middleOf = [](Subtree tree) { return (tree.root + tree.end + 2) / 2; };
  const int rank = connection.rank();
  while (own_.root != rank) {
    parent_ = own_.root;
    const int middle = middleOf(own_);
    own_ = rank < middle ? Subtree{parent_ + 1, middle} : Subtree{middle, own_.end};
  }
  for (Subtree child : {Subtree{rank + 1, middleOf(own_)}, {middleOf(own_), own_.end}})
    if (child.root < child.end)
      children_.push_back(child);
}

Result<Relay> Relay::create(Connection &connection, Device &device) {
  SHARDROUTE_TRY_VALUE(aborts, device.allocate(abortsBytes));
  device.fill({abortsBytes, 1, 0}, aborts.get());
  return Relay(connection, std::move(aborts));
}

void Relay::mergeAborts() {
  connection_.stream()->enqueue("relaying aborts", [&](cudaStream_t stream) {
    return cuda::mergeAborts(stream, connection_.vitals(), abortWord(0));
  });
}

void Relay::send(int peer, const std::byte *data, int64_t bytes) {
  connection_.send(peer, data, bytes);
  connection_.send(peer, abortWord(0), wordBytes);
}

void Relay::receive(size_t neighbour, int peer, std::byte *data, int64_t bytes) {
  connection_.receive(peer, data, bytes);
  connection_.receive(peer, abortWord(1 + neighbour), wordBytes);
}

Status Relay::enqueue(const char *name, int64_t steps, std::byte *all, int64_t bytes) {
  if (connection_.size() == 1)
    return connection_.stream()->status();
  const int64_t allBytes = connection_.size() * bytes;
  for (size_t child = 0; child < children_.size(); ++child) {
    const auto [root, end] = children_[child];
    receive(1 + child, root, all + root * bytes, (end - root) * bytes);
  }
  SHARDROUTE_TRY(connection_.enqueueGroup(name, steps));
  mergeAborts();

  if (parent_ >= 0) {
    send(parent_, all + own_.root * bytes, (own_.end - own_.root) * bytes);
    SHARDROUTE_TRY(connection_.enqueueGroup(name, steps));
    receive(0, parent_, all, allBytes);
    SHARDROUTE_TRY(connection_.enqueueGroup(name, steps));
    mergeAborts();
  }
  for (Subtree child : children_)
    send(child.root, all, allBytes);
  return connection_.enqueueGroup(name, steps);
}

} // namespace shardroute::runtime::cuda
