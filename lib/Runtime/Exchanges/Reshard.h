// Carries out a `ReshardSteps`.
#pragma once

#include "shardroute/Core/Resharding.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::runtime {

class Reshard {
public:
  /// They do not overlap.
  struct Buffers {
    const std::byte *input;
    std::byte *output, *scratch;
  };

  /// Allocates, but is not collective.
  Reshard(Rank &world, const Resharding &resharding);

  int64_t scratchBytes() const { return steps_.scratchBytes; }
  /// Collective, and allocates nothing. `name` is a static string.
  void run(const char *name, const Buffers &buffers) const;
  /// The same in two halves. Between them, only kernels that leave the buffers alone may be issued.
  void begin(const char *name, const Buffers &buffers, bool overlaps = true) const;
  void end(const char *name, const Buffers &buffers) const;

private:
  Exchange exchangeOf(const char *name, const Buffers &buffers) const;

  ReshardSteps steps_;
  Device &device_;
  ElementType type_;
  /// Null if no rank sends anything.
  Communicator *group_ = nullptr;
};

} // namespace shardroute::runtime
