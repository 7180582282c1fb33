// shardroute._core: the library without MPI and CUDA. The package's Python gives it its manners.

#include "Handles.h"

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(_core, module) {
  using namespace shardroute::python;
  // A program may well end with worlds alive.
  nb::set_leak_warnings(false);
  module.attr("version") = SHARDROUTE_VERSION;
  bindWorlds(module);
  bindPlans(module);
  bindPrograms(module);
  bindPictures(module);
}
