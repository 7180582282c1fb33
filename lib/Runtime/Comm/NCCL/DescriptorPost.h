// Passes file descriptors between the ranks of a node, over a socket that has no file.
#pragma once

#include "Comm/NCCL/Polling.h"
#include "Device/CUDA/VirtualMemory.h"

#include <functional>
#include <span>
#include <string>

namespace shardroute::runtime::cuda {

class DescriptorPost {
public:
  static Result<DescriptorPost> open();

  /// What a sender needs. Any process of the machine can find the socket, so this holds a secret.
  const std::string &address() const { return address_; }

  /// Collective over the ranks with these addresses, of which this is number `self`. Sends `mine`
  /// to all others, and calls `take` with the number and the descriptor of each.
  Status trade(std::span<const std::string> addresses, int self, const Descriptor &mine,
               Timeout timeout, const std::function<void(int, const Descriptor &)> &take) const;

private:
  DescriptorPost(Descriptor socket, std::string address)
      : socket_(std::move(socket)), address_(std::move(address)) {}

  Descriptor socket_;
  std::string address_;
};

} // namespace shardroute::runtime::cuda
