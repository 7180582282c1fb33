#include "OutOfMemory.h"

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/Signals.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>

namespace shardroute::tool {
namespace {

rlim_t addressSpace() {
  rlimit space{};
  return getrlimit(RLIMIT_AS, &space) == 0 ? space.rlim_cur : RLIM_INFINITY;
}

/// Must not allocate.
void reportAndExit(const void *tool, const char *what) {
  std::fprintf(stderr, "%s: %s", static_cast<const char *>(tool), what);
  if (addressSpace() != RLIM_INFINITY)
    std::fprintf(stderr, "; ulimit -v allows %lu KiB", addressSpace() >> 10);
  std::fputc('\n', stderr);
  llvm::sys::RunInterruptHandlers();
  std::_Exit(1);
}

} // namespace

void exitWhenOutOfMemory(const char *tool) {
  llvm::install_bad_alloc_error_handler(
      [](void *name, const char *, bool) { reportAndExit(name, "ran out of memory"); },
      const_cast<char *>(tool));
  // MLIR is built without exceptions, so it does not survive `std::bad_alloc` either.
  llvm::install_out_of_memory_new_handler();
  // To LLVM, a thread that gets no stack is a fatal error like any other.
  if (addressSpace() != RLIM_INFINITY)
    llvm::install_fatal_error_handler(
        [](void *name, const char *reason, bool) { reportAndExit(name, reason); },
        const_cast<char *>(tool));
}

} // namespace shardroute::tool
