// Checking that ranks will issue the same collectives.
#pragma once

#include "shardroute/Runtime/Plan/Program.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::runtime {

/// Collective. Fails on every rank, naming the first difference, unless each entry is the same on
/// all ranks that share its group. The first entry says what was compiled, a fact on each line.
Status agreeOnSchedule(Rank &rank, const Shape &mesh, const std::vector<ScheduleEntry> &schedule);

} // namespace shardroute::runtime
