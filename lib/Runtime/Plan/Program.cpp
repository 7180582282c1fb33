#include "shardroute/Runtime/Plan/Program.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Device/Device.h"

namespace shardroute::runtime {

int64_t Code::memoryBytes() const {
  int64_t bytes = alignBuffer(workspaceBytes);
  for (int64_t state : stateBytes)
    bytes += alignBuffer(state);
  return bytes;
}

Status verifyWithinLimit(const Code &code, int64_t bytes) {
  if (bytes <= code.workspaceLimit)
    return {};
  return {StatusCode::OutOfMemory, concat("the program needs a workspace of ", bytes,
                                          " bytes, but the limit is ", code.workspaceLimit)};
}

Status verifyMates(Communicator &world, int64_t ranksPerNode) {
  const Status mapped = world.peerMemory().status();
  for (int rank = 0; rank < world.size();) {
    const Span run = mapped.ok() ? world.nodes().runOf(rank, world.size()) : Span{rank, 1};
    rank = static_cast<int>(run.end());
    if (rank < world.size() && rank % ranksPerNode != 0)
      return invalidArgument(ranksPerNode, " ranks per node put ranks ", rank - 1, " and ", rank,
                             " together, but those cannot map each other's memory: ",
                             mapped.ok() ? "they are on different nodes" : mapped.message());
  }
  return {};
}

Status verifyNodes(const Communicator &world, int64_t ranksPerNode) {
  for (int rank = 1; rank < world.size(); ++rank)
    if (rank % ranksPerNode != 0 && !world.nodes().areTogether(rank - 1, rank))
      return invalidArgument(
          ranksPerNode, " ranks per node put ranks ", rank - 1, " and ", rank,
          " together, but those cannot map each other's memory: they are on different nodes");
  return {};
}

} // namespace shardroute::runtime
