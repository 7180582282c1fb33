// A GPU for each process. The ranks agree after each step, so that whatever goes wrong on one of
// them is known to all before any waits in NCCL.

#include "World/CUDA/Worlds.h"
#include "shardroute/Runtime/World/Processes.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace shardroute::runtime {
namespace cuda {
namespace {

/// Ordinals mean nothing between processes, so this shows who shares a GPU.
Result<std::string> busAddressOf(int gpu) {
  if (gpu < 0)
    return invalidArgument("the number of a GPU must be at least 0, but got ", gpu);
  SHARDROUTE_TRY_VALUE(found, countGpus(1));
  if (gpu >= found)
    return Status(
        StatusCode::Unavailable,
        concat("there is no GPU ", gpu, ", since the process sees ", counted(found, "GPU")));
  std::array<char, 32> address{};
  SHARDROUTE_TRY(
      checked(cudaDeviceGetPCIBusId(address.data(), address.size(), gpu), "cudaDeviceGetPCIBusId"));
  return std::string(address.data());
}

/// Collective.
Status requireOwnGpu(const Founders &founders, int gpu) {
  SHARDROUTE_TRY_VALUE(address, founders.agree(busAddressOf(gpu)));
  SHARDROUTE_TRY_VALUE(places, founders.allGather(concat(address, " ", machineName())));
  for (auto place = places.begin(); place != places.end(); ++place)
    if (auto first = std::find(places.begin(), place, *place); first != place)
      return {StatusCode::Unavailable,
              concat("ranks ", first - places.begin(), " and ", place - places.begin(),
                     " are both on the GPU at ", place->substr(0, place->find(' ')),
                     ", but each needs one of its own")};
  return {};
}

/// Collective. Gives every rank the id that rank 0 makes.
Result<ncclUniqueId> shareId(const Founders &founders) {
  ncclUniqueId id{};
  bool makes = founders.rank == 0;
  SHARDROUTE_TRY(
      founders.agree(makes ? checked(ncclGetUniqueId(&id), "ncclGetUniqueId") : Status()));
  SHARDROUTE_TRY_VALUE(ids, founders.allGather({id.internal, makes ? sizeof(id) : 0}));
  std::memcpy(&id, ids[0].data(), sizeof(id));
  return id;
}

} // namespace

Result<World> joinProcesses(const Founders &founders, int gpu, const WorldOptions &options) {
  SHARDROUTE_TRY(founders.agree(verifyWorld(founders.size, options)));
  SHARDROUTE_TRY(requireOwnGpu(founders, gpu));
  SHARDROUTE_TRY_VALUE(stream, founders.agree(Stream::create(gpu)));
  SHARDROUTE_TRY_VALUE(id, shareId(founders));
  SHARDROUTE_TRY_VALUE(members, founders.agree(Nccl::join(id, founders.size, founders.rank,
                                                          {&gpu, 1}, options.timeout)));
  SHARDROUTE_TRY_VALUE(world, founders.agree(assembleWorld(std::move(members[0]), stream, options,
                                                           std::make_shared<ProcessPeers>(1))));
  SHARDROUTE_TRY(connect(world, options));
  return world;
}

} // namespace cuda

Result<World> makeCudaProcessWorld(Transport &transport, int gpu, const WorldOptions &options) {
  return cuda::joinProcesses(Founders::on(transport), gpu, options);
}

} // namespace shardroute::runtime
