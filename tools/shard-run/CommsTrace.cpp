#include "CommsTrace.h"

#include "shardroute/Core/Errors.h"

#include <array>
#include <numeric>

namespace shardroute::tool {
namespace {

using runtime::ExchangeLog;

const char *dtypeOf(ElementType type) {
  constexpr std::array names = {"bool", "int8",     "short", "int",   "long",
                                "half", "bfloat16", "float", "double"};
  return names[static_cast<size_t>(type)];
}

/// An exchange within groups is one of the whole world in which other groups get nothing, so a
/// replay needs no process groups.
std::string formatEntry(const ExchangeLog &log, const ExchangeLog::Entry &entry, int ranks) {
  const int64_t width = byteWidth(entry.type);
  std::vector<int64_t> sent(ranks), received(ranks);
  for (const ExchangeLog::Split &split : log.splitsOf(entry)) {
    sent[split.peer] = split.sent / width;
    received[split.peer] = split.received / width;
  }
  const int64_t in = std::reduce(sent.begin(), sent.end());
  std::string text =
      concat(R"({"comms": ")", entry.inPlace ? "barrier" : "all_to_allv", R"(", "markers": [")",
             entry.name, R"("], "world_size": )", ranks, R"(, "dtype": ")", dtypeOf(entry.type),
             R"(", "in_msg_size": )", in, R"(, "out_msg_size": )",
             std::reduce(received.begin(), received.end()), R"(, "msg_size": )", in * width);
  if (!entry.inPlace)
    text += concat(R"(, "in_split": )", listToString(sent), R"(, "out_split": )",
                   listToString(received));
  return text + "}";
}

} // namespace

std::string formatCommsTrace(const ExchangeLog &log, int ranks) {
  std::string text;
  for (const ExchangeLog::Entry &entry : log.entries)
    for (int barriers = entry.inPlace ? 2 : 1; barriers > 0; --barriers)
      text += (text.empty() ? "\n" : ",\n") + formatEntry(log, entry, ranks);
  return "[" + text + "]\n";
}

} // namespace shardroute::tool
