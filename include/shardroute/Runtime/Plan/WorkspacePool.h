// Memory that the plans of one rank use in turn, since their calls never overlap.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

#include <array>
#include <functional>
#include <memory>

namespace shardroute::runtime {

class WorkspacePool {
public:
  /// What only this rank reads, what its peers read too, and what holds zeros between calls.
  enum class Kind : uint8_t { Own, Readable, Cleared };

  /// The latest buffer if it is large enough, and otherwise a new one with room to spare. A buffer
  /// lives as long as some plan holds it.
  Result<std::shared_ptr<Buffer>> take(Kind kind, int64_t bytes,
                                       const std::function<Result<Buffer>(int64_t)> &allocate);

private:
  struct Latest {
    std::weak_ptr<Buffer> memory;
    int64_t bytes = 0;
  };

  std::array<Latest, 3> latest_;
};

} // namespace shardroute::runtime
