// Lets another library supply a GPU's memory.
#pragma once

#include "shardroute/Status.h"

#include <cstdint>

namespace shardroute::runtime {

/// Where a GPU's memory comes from.
class GpuAllocator {
public:
  virtual ~GpuAllocator() = default;

  /// Aligned to 256 bytes, and ready for use on the world's current stream. Called by the thread
  /// that the rank serves, perhaps under capture.
  virtual Result<void *> allocate(int64_t bytes) = 0;
  /// No work uses it any more. Called by any thread.
  virtual void release(void *memory) = 0;
};

} // namespace shardroute::runtime
