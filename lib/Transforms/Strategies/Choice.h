// Choosing one strategy for the ops that can share a route.
#pragma once

#include "Strategies/Strategy.h"

namespace shardroute {

class Choice {
public:
  /// The accesses have the same index and layout. `forced` is null for `auto`. A negative limit on
  /// the workspace is none.
  Choice(llvm::ArrayRef<Access> accesses, const Strategy *forced, int64_t workspaceLimit);

  const Strategy &strategy() const { return *candidates[chosen].strategy; }
  /// Why a forced strategy does not apply, or null.
  const char *obstacle() const { return candidates[chosen].obstacle; }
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
  bool isForced;
};

} // namespace shardroute
