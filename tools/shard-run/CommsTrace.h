// --comms-trace.
#pragma once

#include "shardroute/Core/ExchangeLog.h"

#include <string>

namespace shardroute::tool {

/// One rank's exchanges, as a "basic" trace for the replay of Meta's PARAM benchmarks.
std::string formatCommsTrace(const runtime::ExchangeLog &log, int ranks);

} // namespace shardroute::tool
