// Messages between the hosts of a world, for code that knows nothing else of it.
#pragma once

#include "shardroute/Status.h"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardroute::runtime {

/// Its messages are collective, and wait. `name` is a static string that says what the ranks are
/// doing.
class Messenger {
public:
  virtual ~Messenger() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Every rank's message on rank 0; empty ones elsewhere.
  virtual Result<std::vector<std::string>> gather(const char *name, std::string_view message) = 0;
  /// Gives word p to rank p, and returns the word that each rank had for this one.
  virtual Result<std::vector<int64_t>> tradeWords(const char *name,
                                                  std::span<const int64_t> words) = 0;
};

} // namespace shardroute::runtime
