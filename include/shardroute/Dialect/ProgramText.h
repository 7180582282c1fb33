// What happens to a program before MLIR's parser sees it.
#pragma once

#include "shardroute/Status.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shardroute {

/// The contents of a file, or of standard input for "-". Stops at the limit on a program's size.
Result<std::string> readProgramFile(const std::string &path);

/// The text in UTF-8 without a byte-order mark, if it has one. Anything else is left as it is.
std::string withoutByteOrderMark(std::string_view text);

struct TextFault {
  /// Both count from 1.
  int64_t line, column;
  std::string message;

  /// As MLIR would print it, for a program of this name.
  Status inProgram(const std::string &name) const;
};

/// Finds what is too large, or would crash MLIR's parser or the verifiers that it runs.
std::optional<TextFault> screenProgram(std::string_view text);

} // namespace shardroute
