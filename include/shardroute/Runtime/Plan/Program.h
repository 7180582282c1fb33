// What the compiler hands to the runtime.
#pragma once

#include "shardroute/Core/PlacedTensors.h"
#include "shardroute/Core/Resharding.h"
#include "shardroute/Runtime/Comm/Communicator.h"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace shardroute::runtime {

struct CallContext;
class WorkspacePool;

/// A generated function. `buffers` holds its arguments, then its results, then the workspace.
using EntryPoint = void (*)(CallContext *context, void *const *buffers);

/// A collective, in terms that are the same on all ranks that issue it together.
struct ScheduleEntry {
  std::string text;
  /// The axes of its groups, or none for the world.
  Shape axes;
};

/// Machine code for all ranks whose local shapes are equal.
struct Code {
  /// Takes the invariant arguments, and gives the state. Null if there are none.
  EntryPoint prepare = nullptr;
  /// Takes the other arguments followed by the state, and gives the results.
  EntryPoint run = nullptr;
  /// Takes the cotangents, the residual and the state, and gives the gradients. If this is not
  /// null, `run` has neither cotangents nor gradients, and gives the residual after its results.
  EntryPoint backward = nullptr;
  /// The size of each buffer of the residual.
  std::vector<int64_t> residualBytes;
  /// The size of each buffer that `prepare` leaves for `run`.
  std::vector<int64_t> stateBytes;
  /// The temporaries of any of the functions.
  int64_t workspaceBytes = 0;
  /// The most that a plan may hold, with what its planned routes turn out to need.
  int64_t workspaceLimit = INT64_MAX;
  /// The most that those can need. Only the compiler asks.
  int64_t plannedBytes = 0;
  /// What the ranks must be able to read of each other's memory.
  Sharing sharing = Sharing::None;
  /// On GPUs, the window that the mates use, and memory that holds zeros between their visits.
  int64_t windowBytes = 0, clearedBytes = 0;
  /// What it was compiled for, and whether the user has stated that.
  int64_t ranksPerNode = oneNode;
  bool statesNodes = false;
  /// Whether the device must be ready for matrix products.
  bool multiplies = false;
  /// The places in the program where a position or a capacity is checked, by their `site`.
  std::vector<std::string> sites;
  /// The collectives in order.
  std::vector<ScheduleEntry> schedule;
  /// The mesh, and the axes of each group that calls run on.
  Shape mesh;
  std::vector<Shape> groups;
  std::vector<Resharding> reshardings;
  /// Keeps the functions loaded. They can find it with `ownerOfCode`.
  std::shared_ptr<void> owner;

  /// The workspace and the state together.
  int64_t memoryBytes() const;
  /// All that a plan needs, but for planned routes. The plans of a world share their window.
  int64_t neededBytes() const { return memoryBytes() + windowBytes + clearedBytes; }
};

/// Refuses a plan of the code that would hold this many bytes, if that is over its limit.
Status verifyWithinLimit(const Code &code, int64_t bytes);

/// Refuses a world unless every `ranksPerNode` of its ranks can map each other's memory.
Status verifyMates(Communicator &world, int64_t ranksPerNode);
/// Likewise, unless they lie on one node, which is all that CPUs need.
Status verifyNodes(const Communicator &world, int64_t ranksPerNode);

/// A program as one rank sees it.
struct RankProgram {
  std::shared_ptr<const Code> code;
  std::vector<TensorInfo> arguments, results;
  /// Absent where a per-rank function states no placement.
  std::vector<std::optional<Layout>> argumentLayouts, resultLayouts;
  std::string explanation;
  std::string warnings;
  /// In the order of the program. Empty if it is per-rank, or was compiled ahead of time.
  std::vector<InnerValue> innerValues;
  /// If set, its plans take their workspace from here.
  std::shared_ptr<WorkspacePool> pool;

  PlacedTensors tensors() const {
    return {code->mesh, arguments, results, argumentLayouts, resultLayouts, innerValues};
  }
};

} // namespace shardroute::runtime
