// Saying where two ranks' texts differ.
#pragma once

#include <algorithm>
#include <string_view>

namespace shardroute::runtime {

struct DifferingLine {
  /// Both count from 1.
  size_t number, column;
  /// Without their line feeds. Empty where a text has ended.
  std::string_view first, second;
};

/// For texts that are not equal.
inline DifferingLine firstDifferingLine(std::string_view first, std::string_view second) {
  const std::string_view common(first.begin(), std::ranges::mismatch(first, second).in1);
  const size_t start = common.rfind('\n') + 1;
  auto lineOf = [&](std::string_view text) {
    return text.substr(start, text.find('\n', start) - start);
  };
  return {static_cast<size_t>(std::ranges::count(common, '\n')) + 1, common.size() - start + 1,
          lineOf(first), lineOf(second)};
}

} // namespace shardroute::runtime
