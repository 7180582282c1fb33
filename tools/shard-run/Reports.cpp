#include "Reports.h"

#include "shardroute/Core/Errors.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/JSON.h>

#include <algorithm>
#include <cstring>
#include <iomanip>

namespace shardroute::tool {
namespace {

using runtime::Trace;
using Microseconds = std::chrono::duration<double, std::micro>;

using Json = llvm::json::OStream;

/// The text of one object.
std::string objectOf(llvm::function_ref<void(Json &)> writeAttributes) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Json json(stream);
  json.object([&] { writeAttributes(json); });
  return text;
}

void writeRounded(Json &json, llvm::StringRef key, double number, int decimals) {
  json.attributeBegin(key);
  json.rawValue(concat(std::fixed, std::setprecision(decimals), number));
  json.attributeEnd();
}

/// A line for each rank's text.
void writeByRank(Json &json, llvm::StringRef key, const std::vector<std::string> &texts) {
  json.attributeArray(key, [&] {
    for (const std::string &text : texts)
      json.rawValue("\n" + text);
  });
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
bool runsOnHost(runtime::Rank &rank) { return !rank.device().hasStream(); }

void writeFigures(Json &json, const Measurements &mine, bool timed) {
  json.attribute("collectives", mine.traffic.collectives);
  json.attribute("bytes_sent", mine.traffic.bytesSent);
  json.attribute("network_bytes_sent", mine.traffic.networkBytesSent);
  json.attribute("workspace_bytes", mine.workspaceBytes);
  json.attribute("fullest_bucket", mine.buckets.needed);
  json.attribute("bucket_capacity", mine.buckets.capacity);
  json.attributeArray("exchanges", [&] {
    for (const Measurements::Exchange &exchange : mine.exchanges)
      json.object([&] {
        json.attribute("name", exchange.name);
        json.attribute("bytes_sent", exchange.bytesSent);
        timed ? writeRounded(json, "median_us", medianOf(exchange.us), 2)
              : json.attribute("median_us", nullptr);
      });
  });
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
  SHARDROUTE_TRY_VALUE(most, largest(rank, {mine.compileMs, mine.buckets.factor}));
  SHARDROUTE_TRY_VALUE(callUs, largest(rank, mine.callUs));
  const std::string own = objectOf([&](Json &json) { writeFigures(json, mine, runsOnHost(rank)); });
  SHARDROUTE_TRY_VALUE(ranks, rank.gather("stats", own));
  const double median = medianOf(callUs);
  auto write = [&](Json &json) {
    writeRounded(json, "compile_ms", most[0], 2);
    writeRounded(json, "median_us", median, 2);
    writeRounded(json, "capacity_factor_needed", most[1], 3);
    writeByRank(json, "ranks", ranks);
  };
  return Stats{median, objectOf(write) + "\n"};
}

Result<std::string> gatherTrace(runtime::Rank &rank, const runtime::Trace &trace,
                                runtime::Trace::Clock::time_point start) {
  auto writeHead = [&](Json &json, const char *name, const char *phase) {
    json.attribute("name", name);
    json.attribute("ph", phase);
    json.attribute("pid", 0);
    json.attribute("tid", rank.rank());
  };
  const std::string dropped =
      trace.dropped() ? concat(" (", trace.dropped(), " later events dropped)") : "";
  std::vector<std::string> events = {objectOf([&](Json &json) {
    writeHead(json, "thread_name", "M");
    json.attribute("args", llvm::json::Object{{"name", concat("rank ", rank.rank(), dropped)}});
  })};
  auto add = [&](const Trace::Event &event) {
    events.push_back(objectOf([&](Json &json) {
      writeHead(json, event.name, "X");
      json.attribute("cat", event.bytesSent < 0 ? "step" : "collective");
      if (event.bytesSent >= 0)
        json.attribute("args", llvm::json::Object{{"bytes_sent", event.bytesSent}});
      writeRounded(json, "ts", Microseconds(event.begin - start).count(), 3);
      writeRounded(json, "dur", Microseconds(event.end - event.begin).count(), 3);
    }));
  };
  std::ranges::for_each(trace.events(), add);
  if (runsOnHost(rank))
    std::ranges::for_each(generatedCodeIn(trace.events()), add);
  SHARDROUTE_TRY_VALUE(all, rank.gather("trace", llvm::join(events, ",\n")));
  return objectOf([&](Json &json) { writeByRank(json, "traceEvents", all); }) + "\n";
}

} // namespace shardroute::tool
