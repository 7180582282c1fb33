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

} // namespace shardroute::runtime
