// Compiling for a world that does not exist, to see what one of its processes would do.
#pragma once

#include "shardroute/Compile.h"
#include "shardroute/JIT/Target.h"

namespace shardroute::jit {

/// What `compile` makes for `rank` if all ranks give these shapes, without its cache or messages.
Result<std::shared_ptr<const runtime::RankProgram>>
compileOneRank(const Program &program, int ranks, int rank, const Target &target,
               std::span<const ArgumentShape> shapes, const CompileOptions &options);

} // namespace shardroute::jit
