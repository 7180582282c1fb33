#include "Reports.h"

#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <cstring>
#include <iomanip>

namespace shardroute::tool {
namespace {

using runtime::Trace;
using Microseconds = std::chrono::duration<double, std::micro>;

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

double medianOf(std::vector<double> times) {
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

/// The host's clock tells nothing of work that it only enqueues.
bool runsOnHost(runtime::Rank &rank) { return rank.device().isHostReadable(); }

std::string formatExchanges(const std::vector<Measurements::Exchange> &exchanges, bool timed) {
  std::string text;
  for (const Measurements::Exchange &exchange : exchanges)
    text += concat(text.empty() ? "\n" : ",\n", R"(    {"name": ")", exchange.name,
                   R"(", "bytes_sent": )", exchange.bytesSent, R"(, "median_us": )",
                   timed ? concat(std::fixed, std::setprecision(2), medianOf(exchange.us)) : "null",
                   "}");
  return text;
}

/// The stretches of each run that lie between its calls of the runtime.
std::vector<Trace::Event> generatedCodeIn(const std::vector<Trace::Event> &events) {
  constexpr Microseconds shortest(1);
  std::vector<Trace::Event> stretches;
  // An event is recorded when it ends, so those within a run come right before it.
  for (auto run = events.rbegin(); run != events.rend(); ++run) {
    if (std::string_view(run->name) != runSpanName)
      continue;
    Trace::Clock::time_point end = run->end;
    auto addFrom = [&](Trace::Clock::time_point begin) {
      if (end - begin >= shortest)
        stretches.push_back({"generated code", begin, end, -1});
    };
    for (auto inner = run + 1; inner != events.rend() && inner->begin >= run->begin; ++inner) {
      addFrom(inner->end);
      end = std::min(end, inner->begin);
    }
    addFrom(run->begin);
  }
  return stretches;
}

} // namespace

void Measurements::addExchanges(const runtime::ExchangeLog &log) {
  size_t next = 0;
  for (const runtime::ExchangeLog::Entry &entry : log.entries) {
    if (!entry.continues) {
      if (next == exchanges.size())
        exchanges.push_back({entry.name, 0, {}});
      exchanges[next].bytesSent = 0;
      exchanges[next++].us.push_back(0);
    }
    exchanges[next - 1].bytesSent += entry.bytesSent;
    exchanges[next - 1].us.back() += Microseconds(entry.end - entry.begin).count();
  }
}

Result<Stats> gatherStats(runtime::Rank &rank, const Measurements &mine) {
  const BucketUse &use = mine.buckets;
  SHARDROUTE_TRY_VALUE(most, largest(rank, {mine.compileMs, use.factor}));
  SHARDROUTE_TRY_VALUE(callUs, largest(rank, mine.callUs));
  SHARDROUTE_TRY_VALUE(
      ranks,
      rank.gather("stats",
                  concat(R"(  {"collectives": )", mine.traffic.collectives, R"(, "bytes_sent": )",
                         mine.traffic.bytesSent, R"(, "workspace_bytes": )", mine.workspaceBytes,
                         R"(, "fullest_bucket": )", use.needed, R"(, "bucket_capacity": )",
                         use.capacity, R"(, "exchanges": [)",
                         formatExchanges(mine.exchanges, runsOnHost(rank)), "]}")));
  const double median = medianOf(callUs);
  return Stats{median, concat(std::fixed, std::setprecision(2), R"({"compile_ms": )", most[0],
                              R"(, "median_us": )", median, std::setprecision(3),
                              R"(, "capacity_factor_needed": )", most[1], R"(, "ranks": [)", "\n",
                              joinLines(ranks), "]}\n")};
}

Result<std::string> gatherTrace(runtime::Rank &rank, const runtime::Trace &trace,
                                runtime::Trace::Clock::time_point start) {
  std::string thread = concat(R"("pid": 0, "tid": )", rank.rank());
  std::string dropped =
      trace.dropped() ? concat(" (", trace.dropped(), " later events dropped)") : "";
  std::vector<std::string> events = {concat(R"({"name": "thread_name", "ph": "M", )", thread,
                                            R"(, "args": {"name": "rank )", rank.rank(), dropped,
                                            R"("}})")};
  auto add = [&](const Trace::Event &event) {
    const std::string kind =
        event.bytesSent < 0
            ? R"("step")"
            : concat(R"("collective", "args": {"bytes_sent": )", event.bytesSent, "}");
    events.push_back(concat(std::fixed, std::setprecision(3), R"({"name": ")", event.name,
                            R"(", "cat": )", kind, R"(, "ph": "X", )", thread, R"(, "ts": )",
                            Microseconds(event.begin - start).count(), R"(, "dur": )",
                            Microseconds(event.end - event.begin).count(), "}"));
  };
  std::ranges::for_each(trace.events(), add);
  if (runsOnHost(rank))
    std::ranges::for_each(generatedCodeIn(trace.events()), add);
  SHARDROUTE_TRY_VALUE(all, rank.gather("trace", joinLines(events)));
  return concat(R"({"traceEvents": [)", "\n", joinLines(all), "]}\n");
}

} // namespace shardroute::tool
