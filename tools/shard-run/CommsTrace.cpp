#include "CommsTrace.h"

#include <llvm/Support/JSON.h>

#include <array>
#include <numeric>

namespace shardroute::tool {
namespace {

using runtime::ExchangeLog;

const char *dtypeOf(ElementType type) {
  constexpr std::array names = {"bool", "int8",     "short", "int",   "long",
                                "half", "bfloat16", "float", "double"};
  // The other types that are only copied travel as integers.
  return type == ElementType::C128 ? "complex128" : names[static_cast<size_t>(type)];
}

/// An exchange within groups is one of the whole world in which other groups get nothing, so a
/// replay needs no process groups.
void writeEntry(llvm::json::OStream &json, const ExchangeLog &log, const ExchangeLog::Entry &entry,
                int ranks) {
  const int64_t width = byteWidth(entry.type);
  std::vector<int64_t> sent(ranks), received(ranks);
  for (const ExchangeLog::Split &split : log.splitsOf(entry)) {
    sent[split.peer] = split.sent / width;
    received[split.peer] = split.received / width;
  }
  const int64_t in = std::reduce(sent.begin(), sent.end());
  json.object([&] {
    json.attribute("comms", entry.inPlace ? "barrier" : "all_to_allv");
    json.attribute("markers", llvm::json::Array{entry.name});
    json.attribute("world_size", ranks);
    json.attribute("dtype", dtypeOf(entry.type));
    json.attribute("in_msg_size", in);
    json.attribute("out_msg_size", std::reduce(received.begin(), received.end()));
    json.attribute("msg_size", in * width);
    if (entry.inPlace)
      return;
    json.attribute("in_split", sent);
    json.attribute("out_split", received);
  });
}

} // namespace

std::string formatCommsTrace(const ExchangeLog &log, int ranks) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream);
  json.array([&] {
    for (const ExchangeLog::Entry &entry : log.entries)
      for (int barriers = entry.inPlace ? 2 : 1; barriers > 0; --barriers)
        writeEntry(json, log, entry, ranks);
  });
  return text + "\n";
}

} // namespace shardroute::tool
