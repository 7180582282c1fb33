// From what the ranks ask for to the one problem that they compile.
#pragma once

#include "shardroute/Compile.h"
#include "shardroute/JIT/Source.h"
#include "shardroute/JIT/Target.h"
#include "shardroute/Runtime/Plan/Program.h"
#include "shardroute/Runtime/World/Rank.h"
#include "shardroute/Transforms/Passes.h"

namespace shardroute::jit {

struct Binding {
  int ranks;
  Shape mesh;
  Target target;
  CompileOptions options;
  /// The strategy that "auto" tries next, once the program has not fit its workspace limit.
  std::string fallback;
  /// Set once no strategy has made it fit. See the option `memory-weight` of `shard-partition`.
  std::optional<double> memoryWeight;
  /// For each argument that has a placement, its layout.
  std::vector<std::optional<Layout>> layouts;
  /// For each argument that has none, every rank's shape.
  std::vector<std::vector<Shape>> localShapes;
  /// Differs between any two problems, and is the same on all ranks. It has a fact on each line, in
  /// words that can go into a message.
  std::string key;

  /// What counts against the limit when compiling, besides a plan's own memory. `prepare` cannot
  /// fall back, so "auto" relies on planned routes being small only as a last resort.
  int64_t reserveFor(const runtime::Code &code) const {
    return options.strategy == "auto" && fallback != "planned" ? code.plannedBytes : 0;
  }

  Shape localShape(size_t argument, int rank) const {
    return layouts[argument] ? layouts[argument]->part(rank).shape() : localShapes[argument][rank];
  }
};

Target targetOf(runtime::Rank &rank);

const char *nameOf(Accumulator accumulator);
/// As the `backend` option spells it.
const char *backendName(const Target &target, const CompileOptions &options);

/// Collective. Every rank gets the same binding or the same error.
Result<Binding> bindTogether(runtime::Rank &rank, const Source &source,
                             std::span<const ArgumentShape> shapes, const CompileOptions &options);

/// For ranks that all give these shapes.
Result<Binding> bindAlike(int ranks, const Target &target, const Source &source,
                          std::span<const ArgumentShape> shapes, const CompileOptions &options);

/// Slower ways to compile the same problem that need less memory, in the order in which to try
/// them.
std::vector<Binding> thriftierBindings(const Binding &binding);

/// Calls `compile(binding)`, and those if that is over the workspace limit.
template <typename Compile>
auto withinLimit(const Binding &binding, Compile compile) {
  auto first = compile(binding);
  if (first.status().code() != StatusCode::OutOfMemory)
    return first;
  for (const Binding &other : thriftierBindings(binding))
    if (auto compiled = compile(other); compiled.ok())
      return compiled;
  return first;
}

} // namespace shardroute::jit
