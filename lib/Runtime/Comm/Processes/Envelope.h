// What two processes tell each other at the start of each step.
#pragma once

#include "Comm/Step.h"

#include <array>

namespace shardroute::runtime {

/// A rank that takes part in a step.
struct Partner {
  /// Its number in the exchange, which may be a group's.
  int member;
  /// Its number in the world.
  int rank;
};

/// It has the sizes of both directions, so both ranks of a pair find any mismatch, and neither
/// waits for a block that the other has refused.
struct Envelope {
  /// A digest of the group and the whole name.
  uint32_t tag;
  Step step;
  /// Only for messages. It ends in a null.
  std::array<char, 35> name;
  int64_t bytes;
  int64_t room;
};

/// One rank's side of one step.
class Delivery {
public:
  Delivery(const Exchange &exchange, Step step, unsigned groupTag, int worldRank);

  const Exchange &exchange() const { return exchange_; }
  Envelope envelopeFor(Partner partner) const;
  /// Fails unless the partner is in the same step, and both blocks fit. Fills in `arrived`.
  Status accept(Partner partner, const Envelope &theirs) const;

private:
  const Exchange &exchange_;
  int worldRank_;
  /// Without sizes.
  Envelope blank_{};
};

} // namespace shardroute::runtime
