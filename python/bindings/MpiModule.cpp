// shardroute._mpi: worlds of MPI processes.

#include "Handles.h"
#include "shardroute/MPI.h"

#include <nanobind/stl/string.h>

#include <array>

namespace shardroute::python {
namespace {

std::string libraryVersion() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return text.data();
}

/// Fortran's handle is the one form of a communicator that is an integer in every MPI.
WorldHandle mpiWorld(MPI_Fint communicator, double timeout, bool shareMemory) {
  return {withoutGil([&] {
    int initialized = 0, finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    return makeMpiWorld(initialized && !finalized ? MPI_Comm_f2c(communicator) : MPI_COMM_NULL,
                        worldOptions(timeout, shareMemory));
  })};
}

} // namespace
} // namespace shardroute::python

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(_mpi, module) {
  using namespace shardroute::python;
  module.def("library_version", libraryVersion);
  module.def("world", mpiWorld);
}
