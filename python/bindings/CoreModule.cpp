// shardroute._core: the library without MPI and CUDA. The package's Python gives it its manners.

#include "Handles.h"
#include "shardroute/Core/Packages.h"
#include "shardroute/Runtime/Comm/Interrupts.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>

namespace {

/// Filling a large new tensor takes several times as long on small pages, each of which faults.
void adviseHugePages(uintptr_t address, uintptr_t bytes) {
  constexpr uintptr_t hugePage = uintptr_t{2} << 20;
  const uintptr_t begin = (address + hugePage - 1) / hugePage * hugePage,
                  end = (address + bytes) / hugePage * hugePage;
  if (begin < end)
    madvise(std::bit_cast<void *>(begin), end - begin, MADV_HUGEPAGE);
}

/// A new plan's small objects land between freed tensors. If shapes keep changing, no later tensor
/// fits those holes, and the heap grows with each.
void trimGrownHeap() {
  constexpr intptr_t growth = intptr_t{16} << 20;
  static intptr_t trimmedEnd = 0;
  const auto end = std::bit_cast<intptr_t>(sbrk(0));
  if (end > trimmedEnd + growth)
    malloc_trim(0);
  if (end > trimmedEnd + growth || end < trimmedEnd)
    trimmedEnd = end;
}

/// Runs Python's signal handlers. What one raises comes out of the call that it has ended.
shardroute::Status handleSignals() {
  using namespace shardroute::python;
  if (!PyGILState_GetThisThreadState())
    return {};
  const GilHeld held;
  const nb::error_scope pending;
  if (PyErr_CheckSignals() == 0)
    return {};
  raiseLater(nb::python_error().value());
  return {shardroute::StatusCode::Aborted, "interrupted"};
}

} // namespace

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(_core, module) {
  using namespace shardroute::python;
  // A program may well end with worlds alive.
  nb::set_leak_warnings(false);
  shardroute::runtime::setInterruptCheck(handleSignals);
  module.attr("version") = SHARDROUTE_VERSION;
  module.def("advise_huge_pages", adviseHugePages);
  module.def("trim_grown_heap", trimGrownHeap);
  module.def("set_package_folders", [](const nb::list &folders) {
    std::vector<std::string> paths;
    for (nb::handle folder : folders)
      paths.emplace_back(nb::cast<nb::bytes>(folder).c_str());
    shardroute::runtime::setPackageFolders(std::move(paths));
  });
  bindWorlds(module);
  bindPlans(module);
  bindPrograms(module);
  bindPictures(module);
}
