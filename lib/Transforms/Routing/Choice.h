// Choosing one strategy for the ops that can share a route.
#pragma once

#include "Routing/Strategies/Strategy.h"

namespace shardroute {

/// What the user has asked of the choice.
struct Wishes {
  /// Null for `auto`.
  const Strategy *forced = nullptr;
  /// Taken where it applies, and otherwise the smallest, because the cheapest did not fit.
  const Strategy *fallback = nullptr;
  /// Negative if there is none.
  int64_t workspaceLimit = -1;
};

class Choice {
public:
  /// The accesses have the same index and layout.
  Choice(llvm::ArrayRef<Access> accesses, const Wishes &wishes);

  const Strategy &strategy() const { return *candidates[chosen].strategy; }
  /// Why a forced strategy does not apply, or null.
  const char *obstacle() const { return candidates[chosen].obstacle; }
  const Cost &cost() const { return candidates[chosen].cost; }
  /// The strategy and the reason, and then a line for each candidate.
  std::string explain() const;

private:
  struct Candidate {
    const Strategy *strategy;
    const char *obstacle = nullptr;
    Cost cost;
    double microseconds = 0;
    bool fits = false;
  };

  llvm::SmallVector<Candidate> candidates;
  size_t chosen = 0;
  size_t ops;
  Wishes wishes;
};

} // namespace shardroute
