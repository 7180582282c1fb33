#include "Headroom.h"

#include "shardroute/Core/Errors.h"

#include <sys/mman.h>

namespace shardroute::jit {

Status verifyHeadroom() {
  constexpr size_t bytes = size_t{128} << 20;
  // Untouched, so it costs no memory. Writable, so that `ulimit -d` counts it too.
  void *probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED)
    return {StatusCode::OutOfMemory,
            concat("compiling needs ", bytes >> 20,
                   " MiB of address space, but less is left; see ulimit -v")};
  munmap(probe, bytes);
  return {};
}

} // namespace shardroute::jit
