// How a fuzzer says that a property does not hold.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace shardroute::fuzz {

/// libFuzzer keeps the input on an abort.
inline void require(bool holds, const char *property) {
  if (holds)
    return;
  std::fprintf(stderr, "it does not hold that %s\n", property);
  std::abort();
}

} // namespace shardroute::fuzz
