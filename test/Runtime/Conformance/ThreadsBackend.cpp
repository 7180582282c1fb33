#include "Runtime/Conformance/Backend.h"

namespace shardroute::runtime {

void onRanks(int ranks, const std::function<void(Rank &)> &body, const WorldOptions &options) {
  // The worlds stay alive here, so that a rank that returns early looks stalled, as under MPI.
  std::vector<World> worlds = valueOf(makeThreadWorlds(ranks, options));
  auto runRank = [&](World &world) {
    body(*world.impl());
    return Status();
  };
  EXPECT_THAT(runOnThreads(worlds, runRank), isOk());
}

void onDevices(const std::function<void(Device &)> &body) {
  body(*makeCpuDevice(CpuKernels::Fastest));
  SCOPED_TRACE("portable kernels");
  body(*makeCpuDevice(CpuKernels::Portable));
}

} // namespace shardroute::runtime
