// shardroute._cuda: worlds of GPUs.

#include "Handles.h"
#include "PythonTransport.h"

#include <bit>

namespace shardroute::python {
namespace {

WorldHandle cudaWorld(nb::object transport, int gpu, double timeout) {
  PythonTransport lent(std::move(transport));
  return {withoutGil([&] { return makeCudaProcessWorld(lent, gpu, worldOptions(timeout, true)); })};
}

void useStream(const WorldHandle &rank, uintptr_t stream) {
  rank.serve([&] { return runtime::useCudaStream(rank.world, std::bit_cast<void *>(stream)); });
}

} // namespace
} // namespace shardroute::python

// NOLINTNEXTLINE(misc-use-anonymous-namespace, performance-unnecessary-value-param): the macro's.
NB_MODULE(_cuda, module) {
  using namespace shardroute::python;
  module.def("world", cudaWorld);
  module.def("use_stream", useStream);
}
