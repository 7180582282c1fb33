// Finding the ranks that share memory with this one.
#pragma once

#include "Comm/Agreement.h"
#include "Comm/Processes/Mailboxes.h"
#include "shardroute/World.h"

namespace shardroute::runtime {

struct Neighbours {
  /// It has the arenas of exactly those ranks that the mailboxes reach.
  std::shared_ptr<const Windows> windows;
  std::unique_ptr<Mailboxes> mailboxes;
  /// Whether every pair of ranks shares memory, and whether every pair on one node does. All ranks
  /// know these alike.
  bool areEveryone, areWholeNodes;
};

/// Collective. Not being able to share is no error.
Result<Neighbours> findNeighbours(const Founders &founders, const WorldOptions &options);

} // namespace shardroute::runtime
