#pragma once

#include "shardroute/JIT/Source.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::jit {

/// Collective. The error, on every rank, that says how the program of `other` is not rank 0's.
Status explainDifferentPrograms(runtime::Rank &rank, const Source &mine, int other);

} // namespace shardroute::jit
