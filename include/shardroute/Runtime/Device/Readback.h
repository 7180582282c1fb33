// Reading device memory without waiting for it.
#pragma once

#include "shardroute/Status.h"

#include <cstddef>

namespace shardroute::runtime {

/// Host memory that a device fills while the host goes on.
class Readback {
public:
  virtual ~Readback() = default;

  /// Fills all of it from device memory, after all earlier kernels. Allocates nothing.
  virtual void start(const void *from) = 0;
  /// Never waits; `Communicator::await` does.
  virtual Result<bool> hasArrived() const = 0;
  virtual const std::byte *data() const = 0;
};

} // namespace shardroute::runtime
