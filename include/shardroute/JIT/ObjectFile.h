// Compiling ahead of time.
#pragma once

#include "shardroute/Compile.h"
#include "shardroute/JIT/Target.h"
#include "shardroute/Runtime/Plan/Archive.h"

namespace shardroute::jit {

struct ObjectFile {
  /// Position-independent code for any CPU of this machine's architecture.
  std::string bytes;
  runtime::Archive archive;
};

/// A section that linkers leave out. Stored objects have it, so this name never changes.
inline constexpr const char *recipeSection = ".shardroute.recipe";

/// An object for all `ranks` ranks, which defines `symbol` as a `shardroute_compiled`, and holds
/// `recipe` in its `recipeSection`.
Result<ObjectFile> compileToObject(const Program &program, int ranks, const Target &target,
                                   std::span<const ArgumentShape> shapes,
                                   const CompileOptions &options, const std::string &symbol,
                                   const std::string &recipe);

} // namespace shardroute::jit
