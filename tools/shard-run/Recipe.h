// What an object was compiled from. Its code suits one version of the runtime, so it carries this
// too, from which any later release can compile it again.
#pragma once

#include "shardroute/Status.h"

#include <string>
#include <vector>

namespace shardroute::tool {

/// Stored as the words, each ended by a zero byte, then one more zero byte, and the program. Both
/// parts are public, so neither needs a version.
struct Recipe {
  /// The command line, without the tool's name.
  std::vector<std::string> words;
  /// Text or bytecode.
  std::string program;

  std::string encode() const;
  static Result<Recipe> ofObject(const std::string &path);
};

} // namespace shardroute::tool
