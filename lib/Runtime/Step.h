// The kinds of step that ranks take together.
#pragma once

#include "shardroute/Runtime/Communicator.h"

namespace shardroute::runtime {

/// Ranks in step agree on this, as they do on the name.
enum class Step : uint8_t { Exchange, RaggedExchange, Expose, Conceal };

inline Step stepOf(const Exchange &exchange) {
  return exchange.isRagged() ? Step::RaggedExchange : Step::Exchange;
}

inline std::string describe(const char *name, Step step) {
  constexpr std::array details = {"", " (ragged)", " (exposing)", " (concealing)"};
  return std::string(name) + details[static_cast<int>(step)];
}

} // namespace shardroute::runtime
