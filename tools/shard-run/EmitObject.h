// --emit-object: compiles ahead of time.
#pragma once

#include "Options.h"

namespace shardroute::tool {

/// Writes the object, and beside it a C header. `words` are the command line that gave `options`.
Status emitObject(const Options &options, const std::vector<std::string> &words,
                  const Program &program, int ranks);

} // namespace shardroute::tool
