// --emit-object: compiles ahead of time.
#pragma once

#include "Options.h"

namespace shardroute::tool {

/// Writes the object, and beside it a C header.
Status emitObject(const Options &options, const Program &program, int ranks);

} // namespace shardroute::tool
