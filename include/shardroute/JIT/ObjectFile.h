// Compiling ahead of time.
#pragma once

#include "shardroute/Compile.h"
#include "shardroute/JIT/Target.h"
#include "shardroute/Runtime/Archive.h"

namespace shardroute::jit {

struct ObjectFile {
  /// Position-independent code for any CPU of this machine's architecture.
  std::string bytes;
  runtime::Archive archive;
};

/// An object for all `ranks` ranks, which defines `symbol` as a `shardroute_compiled`.
Result<ObjectFile> compileToObject(const Program &program, int ranks, Target target,
                                   std::span<const ArgumentShape> shapes,
                                   const CompileOptions &options, const std::string &symbol);

} // namespace shardroute::jit
