// The command line.
#pragma once

#include "shardroute/Compile.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace shardroute::tool {

struct Options {
  std::string program;
  std::string entry;
  /// Empty unless it was given.
  std::string backend;
  std::optional<int> ranks;
  std::vector<std::string> inputs, outputs;
  CompileOptions compile;
  WorldOptions world;
  bool check = false;
  bool explain = false;
  std::optional<int> repeat;
  std::string stats, trace, commsTrace, picture;
  std::string emitObject;
  std::vector<std::vector<int64_t>> shapes;
  bool help = false;
  bool version = false;

  /// The calls that are timed, after the first.
  int timedCalls() const {
    return repeat.value_or(stats.empty() && trace.empty() && commsTrace.empty() ? 0 : 1);
  }
};

Result<Options> parseOptions(std::span<char *const> arguments);

std::string helpText();

} // namespace shardroute::tool
