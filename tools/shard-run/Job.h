#pragma once

#include "Options.h"

namespace shardroute::tool {

/// Does one rank's share of what the command line asks. Unless the world is aborted, all ranks
/// return the same status.
Status runJob(World &world, const Options &options, const Result<Program> &program);

} // namespace shardroute::tool
