// A GPU for each MPI process. The ranks first meet in a CPU world, whose waits have a time-out.

#include "shardroute/CUDAOverMPI.h"

#include "World/CUDA/Worlds.h"
#include "shardroute/MPI.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <array>

namespace shardroute {
namespace runtime::cuda {
namespace {

std::string hostName() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return {name.data(), static_cast<size_t>(length)};
}

/// Collective. A process that sees only one GPU has been given its own by the launcher.
Result<int> chooseGpu(const Founders &founders) {
  const std::string host = hostName();
  SHARDROUTE_TRY_VALUE(names, founders.allGather(host));
  auto before = static_cast<int>(std::count(names.begin(), names.begin() + founders.rank, host));
  Result<int> seen = countGpus(1);
  if (!seen.ok() || *seen > 1)
    seen = countGpus(static_cast<int>(std::ranges::count(names, host)));
  SHARDROUTE_TRY(founders.agree(seen.status()));
  return before % *seen;
}

} // namespace
} // namespace runtime::cuda

Result<World> makeCudaMpiWorld(MPI_Comm comm, const WorldOptions &options) {
  using namespace runtime::cuda;
  SHARDROUTE_TRY_VALUE(cpuWorld,
                       makeMpiWorld(comm, {.timeout = options.timeout, .shareMemory = false}));
  const runtime::Founders founders = cpuWorld.impl()->asFounders("choosing GPUs");
  SHARDROUTE_TRY_VALUE(gpu, chooseGpu(founders));
  // For good: going back to GPU 0 after each call would give every process a context there. A
  // failure shows when the stream is made.
  cudaSetDevice(gpu);
  return joinProcesses(founders, gpu, options);
}

} // namespace shardroute
