// --stats and --trace.
#pragma once

#include "shardroute/Runtime/Rank.h"
#include "shardroute/Runtime/Trace.h"

namespace shardroute::tool {

/// What one rank measured.
struct Measurements {
  double compileMs = 0;
  /// One for each timed call.
  std::vector<double> callUs;
  Traffic traffic;
  int64_t workspaceBytes = 0;
  BucketUse buckets;
};

struct Stats {
  /// The median over calls of the slowest rank's time.
  double medianUs = 0;
  std::string json;
};

/// Collective. The figures are on rank 0.
Result<Stats> gatherStats(runtime::Rank &rank, const Measurements &mine);

/// Collective. Rank 0 gets all ranks' events in the Trace Event Format, timed from each one's
/// `start`.
Result<std::string> gatherTrace(runtime::Rank &rank, const runtime::Trace &trace,
                                runtime::Trace::Clock::time_point start);

} // namespace shardroute::tool
