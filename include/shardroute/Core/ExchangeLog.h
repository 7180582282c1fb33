// What a rank's exchanges moved, and how long each took.
#pragma once

#include "shardroute/Core/Elements.h"

#include <chrono>
#include <span>
#include <vector>

namespace shardroute::runtime {

/// A communicator appends to this. One that has been cleared takes as much again without
/// allocating.
struct ExchangeLog {
  using Clock = std::chrono::steady_clock;

  struct Entry {
    const char *name;
    ElementType type;
    /// A later round of the collective before it.
    bool continues;
    /// The rank read its peers' memory between two barriers. It has splits only under
    /// `splitsReads`, in which what it read counts as received, and nothing as sent.
    bool inPlace;
    /// In host time.
    Clock::time_point begin, end;
    int64_t bytesSent;
    /// Where its splits start, and their number.
    size_t firstSplit, splits;
  };

  /// The bytes that went to a rank of the world, which may be this one, and came from it.
  struct Split {
    int peer;
    int64_t sent, received;
  };

  void clear() {
    entries.clear();
    splits.clear();
    replays = 0;
  }

  std::span<const Split> splitsOf(const Entry &entry) const {
    return std::span(splits).subspan(entry.firstSplit, entry.splits);
  }

  /// Under `splitsReads`, while the rank reads in place. `member` counts within its group.
  void addRead(int member, int64_t bytes) {
    splits[entries.back().firstSplit + member].received += bytes;
  }

  /// Whether to find out whose memory was read in place, which takes one more pass over the index.
  bool splitsReads = false;
  /// The launches of graphs, whose exchanges no log can see.
  int64_t replays = 0;
  std::vector<Entry> entries;
  std::vector<Split> splits;
};

} // namespace shardroute::runtime
