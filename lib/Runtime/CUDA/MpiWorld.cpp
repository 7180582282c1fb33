// A GPU for each MPI process. The ranks first meet in a CPU world, so that whatever goes wrong on
// one of them is known to all before any waits in NCCL.

#include "shardroute/CUDAOverMPI.h"

#include "CUDA/Worlds.h"
#include "shardroute/MPI.h"
#include "shardroute/Runtime/Rank.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

namespace shardroute {
namespace runtime::cuda {
namespace {

constexpr const char *step = "choosing GPUs";

std::string hostName() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return {name.data(), static_cast<size_t>(length)};
}

/// Collective. Ordinals mean nothing between processes, so bus addresses show who shares a GPU.
Result<int> chooseGpu(Rank &hosts) {
  const std::string host = hostName();
  SHARDROUTE_TRY_VALUE(names, hosts.allGather(step, host));
  auto before = static_cast<int>(std::count(names.begin(), names.begin() + hosts.rank(), host));
  auto neighbours = static_cast<int>(std::ranges::count(names, host));

  Result<int> seen = countGpus(1);
  if (!seen.ok() || *seen > 1)
    seen = countGpus(neighbours);
  SHARDROUTE_TRY(hosts.agree(step, seen.status()));
  const int gpu = before % *seen;
  std::array<char, 32> address{};
  SHARDROUTE_TRY(
      hosts.agree(step, checked(cudaDeviceGetPCIBusId(address.data(), address.size(), gpu),
                                "cudaDeviceGetPCIBusId")));

  SHARDROUTE_TRY_VALUE(addresses, hosts.allGather(step, address.data()));
  std::set<std::string> distinct;
  for (int peer = 0; peer < hosts.size(); ++peer)
    if (names[peer] == host)
      distinct.insert(addresses[peer]);
  Status enough;
  if (std::ssize(distinct) < neighbours)
    enough = {StatusCode::Unavailable, concat("the CUDA backend needs ", counted(neighbours, "GPU"),
                                              " on ", host, ", but found ", distinct.size())};
  SHARDROUTE_TRY(hosts.agree(step, enough));
  return gpu;
}

/// Collective. Gives every rank the id that rank 0 makes.
Result<ncclUniqueId> shareId(Rank &hosts) {
  ncclUniqueId id{};
  bool makes = hosts.rank() == 0;
  SHARDROUTE_TRY(
      hosts.agree(step, makes ? checked(ncclGetUniqueId(&id), "ncclGetUniqueId") : Status()));
  SHARDROUTE_TRY_VALUE(ids, hosts.allGather(step, {id.internal, makes ? sizeof(id) : 0}));
  std::memcpy(&id, ids[0].data(), sizeof(id));
  return id;
}

} // namespace
} // namespace runtime::cuda

Result<World> makeCudaMpiWorld(MPI_Comm comm, const WorldOptions &options) {
  using namespace runtime::cuda;
  SHARDROUTE_TRY_VALUE(cpuWorld,
                       makeMpiWorld(comm, {.timeout = options.timeout, .shareMemory = false}));
  runtime::Rank &hosts = *cpuWorld.impl();
  SHARDROUTE_TRY_VALUE(gpu, chooseGpu(hosts));
  // For good: going back to GPU 0 after each call would give every process a context there. A
  // failure shows when the stream is made.
  cudaSetDevice(gpu);
  SHARDROUTE_TRY_VALUE(stream, hosts.agree(step, Stream::create(gpu)));
  SHARDROUTE_TRY_VALUE(id, shareId(hosts));
  SHARDROUTE_TRY_VALUE(members, hosts.agree(step, Nccl::join(id, hosts.size(), hosts.rank(),
                                                             {&gpu, 1}, options.timeout)));
  return hosts.agree(step, assembleWorld(std::move(members[0]), stream, options));
}

} // namespace shardroute
