// What a library that has launched and connected processes, such as PyTorch, lends us.
#pragma once

#include "shardroute/Status.h"

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardroute::runtime {

/// Ranks are numbered as the world will number them.
class Transport {
public:
  /// Not empty. A send and its receive have the same size, and those between two ranks match in the
  /// order in which they were started.
  struct Message {
    int peer;
    std::byte *data;
    int64_t bytes;
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Collective. Every rank's message. Only for making a world.
  virtual Result<std::vector<std::string>> allGather(std::string_view message) = 0;

  /// Whether it can carry messages in host memory, or else why not.
  virtual Status carriesMessages() const = 0;
  /// Returns at once, and the messages travel without further calls. Sends are only read.
  virtual Status start(std::span<const Message> sends, std::span<const Message> receives) = 0;
  /// Waits for all that was started. A failure names the peer. Afterwards, failed or not, no
  /// message's memory is touched again.
  virtual Status finish(std::chrono::milliseconds timeout) = 0;
};

} // namespace shardroute::runtime
