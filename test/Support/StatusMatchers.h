#pragma once

#include "shardroute/Status.h"

#include <gmock/gmock.h>

#include <ostream>

namespace shardroute {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks for this name.
inline void PrintTo(const Status &status, std::ostream *out) {
  *out << "code " << static_cast<int>(status.code()) << ": " << status.message();
}

MATCHER(isOk, "is ok") { return arg.ok(); }

MATCHER_P2(failsWith, code, text, "fails with \"" + std::string(text) + "\"") {
  return arg.code() == code && arg.message().find(text) != std::string::npos;
}

/// The value of a result that the test needs in order to go on.
template <typename T>
T valueOf(Result<T> result) {
  EXPECT_THAT(result.status(), isOk());
  return *std::move(result);
}

} // namespace shardroute
