#include "Runtime/Conformance/Backend.h"

namespace shardroute::runtime {

void onWorlds(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  onThreads(valueOf(makeThreadWorlds(ranks, options)), body);
}

void onDevices(const std::function<void(Device &)> &body) {
  body(*makeCpuDevice(CpuKernels::Fastest));
  SCOPED_TRACE("portable kernels");
  body(*makeCpuDevice(CpuKernels::Portable));
}

} // namespace shardroute::runtime
