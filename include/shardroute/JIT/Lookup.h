// The commonest index ops, put together from the runtime's calls. That takes microseconds, where
// compiling takes tens of milliseconds, so it suits shapes that change with every step.
#pragma once

#include "shardroute/Core/Elements.h"
#include "shardroute/Core/Shape.h"
#include "shardroute/Executable.h"

#include <optional>

namespace shardroute::jit {

/// A gather or a write, in a table that lies in blocks of `dim` on the ranks of a world.
struct Lookup {
  /// For messages.
  std::string name;
  /// Nothing for a gather. A write takes the table, the index and the updates.
  std::optional<Reduction> combiner;
  ElementType type, indexType;
  /// This rank's.
  Shape tableShape, indexShape;
  int64_t dim;
  /// What each rank owns, and the positions that it brings.
  Shape rows, requests;
  /// Whether all bring the same positions and updates, which then count once.
  bool sharesIndex;
  bool wrap;
  std::optional<int64_t> ignore;
  bool donatesTable;
  /// If either is set, the executable has `Gradients::Split`. Only for a gather or a sum.
  bool wantsTableGradient, wantsUpdatesGradient;
};

/// What `compile` would give for that op, with `direct` on GPUs that map each other's memory, and
/// otherwise `bucketed`. Not collective: `prepare` finds out if the ranks disagree.
Result<Executable> assembleLookup(const World &world, const Lookup &lookup);

} // namespace shardroute::jit
