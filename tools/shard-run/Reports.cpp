#include "Reports.h"

#include "shardroute/Runtime/Errors.h"

#include <algorithm>
#include <cstring>
#include <iomanip>

namespace shardroute::tool {
namespace {

/// `parts`, with a comma and a line break between them.
std::string joinLines(const std::vector<std::string> &parts) {
  std::string text;
  for (const std::string &part : parts)
    text += (text.empty() ? "" : ",\n") + part;
  return text;
}

/// For each of the figures, the largest that any rank has.
Result<std::vector<double>> largest(runtime::Rank &rank, std::vector<double> figures) {
  size_t bytes = figures.size() * sizeof(double);
  SHARDROUTE_TRY_VALUE(all,
                       rank.gather("stats", {reinterpret_cast<char *>(figures.data()), bytes}));
  std::vector<double> theirs(figures.size());
  for (const std::string &message : all) {
    std::memcpy(theirs.data(), message.data(), std::min(bytes, message.size()));
    std::ranges::transform(figures, theirs, figures.begin(), std::ranges::max);
  }
  return figures;
}

} // namespace

Result<Stats> gatherStats(runtime::Rank &rank, const Measurements &mine) {
  const BucketUse &use = mine.buckets;
  SHARDROUTE_TRY_VALUE(most, largest(rank, {mine.compileMs, use.factor}));
  SHARDROUTE_TRY_VALUE(callUs, largest(rank, mine.callUs));
  SHARDROUTE_TRY_VALUE(
      ranks, rank.gather("stats", concat(R"(  {"collectives": )", mine.traffic.collectives,
                                         R"(, "bytes_sent": )", mine.traffic.bytesSent,
                                         R"(, "workspace_bytes": )", mine.workspaceBytes,
                                         R"(, "fullest_bucket": )", use.needed,
                                         R"(, "bucket_capacity": )", use.capacity, "}")));
  std::ranges::sort(callUs);
  double median = (callUs[(callUs.size() - 1) / 2] + callUs[callUs.size() / 2]) / 2;
  return Stats{median, concat(std::fixed, std::setprecision(2), R"({"compile_ms": )", most[0],
                              R"(, "median_us": )", median, std::setprecision(3),
                              R"(, "capacity_factor_needed": )", most[1], R"(, "ranks": [)", "\n",
                              joinLines(ranks), "]}\n")};
}

Result<std::string> gatherTrace(runtime::Rank &rank, const runtime::Trace &trace,
                                runtime::Trace::Clock::time_point start) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  std::string thread = concat(R"("pid": 0, "tid": )", rank.rank());
  std::string dropped =
      trace.dropped() ? concat(" (", trace.dropped(), " later events dropped)") : "";
  std::vector<std::string> events = {concat(R"({"name": "thread_name", "ph": "M", )", thread,
                                            R"(, "args": {"name": "rank )", rank.rank(), dropped,
                                            R"("}})")};
  for (const runtime::Trace::Event &event : trace.events())
    events.push_back(concat(std::fixed, std::setprecision(3), R"({"name": ")", event.name,
                            R"(", "ph": "X", )", thread, R"(, "ts": )",
                            Microseconds(event.begin - start).count(), R"(, "dur": )",
                            Microseconds(event.end - event.begin).count(), "}"));
  SHARDROUTE_TRY_VALUE(all, rank.gather("trace", joinLines(events)));
  return concat(R"({"traceEvents": [)", "\n", joinLines(all), "]}\n");
}

} // namespace shardroute::tool
