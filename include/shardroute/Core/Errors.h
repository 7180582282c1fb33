// Building and passing on statuses.
#pragma once

#include "shardroute/Status.h"

#include <cstdint>
#include <span>
#include <sstream>
#include <string>

namespace shardroute {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
Status invalidArgument(const Parts &...parts) {
  return {StatusCode::InvalidArgument, concat(parts...)};
}

template <typename... Parts>
Status aborted(const Parts &...parts) {
  return {StatusCode::Aborted, concat(parts...)};
}

/// "context: message", with the same code.
inline Status withContext(const std::string &context, const Status &status) {
  return status.ok() ? status : Status(status.code(), concat(context, ": ", status.message()));
}

/// "[4, 4, 3]"
inline std::string listToString(std::span<const int64_t> values) {
  std::string text = "[";
  for (int64_t value : values)
    text += (text.size() > 1 ? ", " : "") + std::to_string(value);
  return text + "]";
}

/// "1 rank", "2 ranks"
inline std::string counted(size_t count, const char *noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

} // namespace shardroute

/// Returns the status from the enclosing function if it is a failure.
#define SHARDROUTE_TRY(expression)                                                                 \
  do {                                                                                             \
    if (::shardroute::Status tried = (expression); !tried.ok())                                    \
      return tried;                                                                                \
  } while (false)

/// Declares `name` as the value of a `Result`, or returns its failure.
#define SHARDROUTE_TRY_VALUE(name, expression)                                                     \
  auto name##Result = (expression);                                                                \
  if (!name##Result.ok())                                                                          \
    return name##Result.status();                                                                  \
  auto &name = *name##Result // NOLINT(bugprone-macro-parentheses): it is a declaration.
