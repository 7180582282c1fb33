// --stats and --trace.
#pragma once

#include "shardroute/Core/ExchangeLog.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::tool {

/// The span of a trace that encloses a `Plan::run`.
inline constexpr const char *runSpanName = "run";

/// What one rank measured.
struct Measurements {
  /// One collective of the program, with all of its rounds.
  struct Exchange {
    const char *name;
    int64_t bytesSent;
    /// One for each timed call.
    std::vector<double> us;
  };

  /// Adds one call's. All calls issue the same.
  void addExchanges(const runtime::ExchangeLog &log);

  double compileMs = 0;
  /// One for each timed call.
  std::vector<double> callUs;
  Traffic traffic;
  int64_t workspaceBytes = 0;
  BucketUse buckets;
  std::vector<Exchange> exchanges;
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
