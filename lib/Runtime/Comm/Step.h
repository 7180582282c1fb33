// The kinds of step that ranks take together, and what they must agree on.
#pragma once

#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Communicator.h"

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

inline bool fits(const Exchange &exchange, int64_t sent, int64_t room) {
  return exchange.isRagged() ? sent <= room : sent == room;
}

/// The ranks are the world's. `sent` may be a word, where the number is not known.
Status misfit(const Exchange &exchange, int sender, const auto &sent, int receiver, int64_t room) {
  return aborted("rank ", sender, " sent ", sent, " bytes, but rank ", receiver, " expected ",
                 exchange.isRagged() ? "at most " : "", room);
}

} // namespace shardroute::runtime
