#include "shardroute/Runtime/Plan/WorkspacePool.h"

#include "shardroute/Core/Errors.h"

namespace shardroute::runtime {

Result<std::shared_ptr<Buffer>>
WorkspacePool::take(Kind kind, int64_t bytes,
                    const std::function<Result<Buffer>(int64_t)> &allocate) {
  Latest &latest = latest_[static_cast<size_t>(kind)];
  std::shared_ptr<Buffer> memory = latest.memory.lock();
  if (memory && latest.bytes >= bytes)
    return memory;
  // Growing by half keeps all buffers together below three times the largest.
  const int64_t grown = memory ? std::max(bytes, latest.bytes + latest.bytes / 2) : bytes;
  SHARDROUTE_TRY_VALUE(buffer, allocate(grown));
  memory = std::make_shared<Buffer>(std::move(buffer));
  latest = {memory, grown};
  return memory;
}

} // namespace shardroute::runtime
