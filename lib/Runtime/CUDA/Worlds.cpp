#include "CUDA/Worlds.h"

#include "CUDA/CudaDevice.h"
#include "shardroute/CUDA.h"
#include "shardroute/Runtime/Processes.h"
#include "shardroute/Runtime/Rank.h"

#include <numeric>

namespace shardroute {
namespace runtime::cuda {
namespace {

Result<Stream *> streamOf(const World &world) {
  if (world.device().device_type == kDLCUDA)
    return &static_cast<CudaDevice &>(world.impl()->device()).stream();
  return invalidArgument("only a CUDA world has a stream, but this one is on DLPack device type ",
                         world.device().device_type);
}

} // namespace

Result<int> countGpus(int wanted) {
  // Without a driver, the count is left unwritten.
  int found = 0;
  Status queried = checked(cudaGetDeviceCount(&found), "cudaGetDeviceCount");
  if (queried.ok() && found >= wanted)
    return found;
  return Status(
      StatusCode::Unavailable,
      concat("the CUDA backend needs ", counted(wanted, "GPU"), ", but found ", found,
             queried.ok() ? "" : concat(" (no usable driver or GPU: ", queried.message(), ")")));
}

Result<World> assembleWorld(std::unique_ptr<Nccl> nccl, const std::shared_ptr<Stream> &stream,
                            const WorldOptions &options, std::shared_ptr<Departures> departures) {
  SHARDROUTE_TRY_VALUE(communicator, makeNcclCommunicator(std::move(nccl), stream, options.timeout,
                                                          std::move(departures)));
  return Rank::makeWorld(std::make_unique<CudaDevice>(stream, options.captureGraphs),
                         std::move(communicator));
}

} // namespace runtime::cuda

using namespace runtime::cuda;

Result<std::vector<World>> makeCudaThreadWorlds(int ranks, const WorldOptions &options) {
  SHARDROUTE_TRY(runtime::verifyWorld(ranks, options));
  SHARDROUTE_TRY(countGpus(ranks).status());
  std::vector<int> gpus(ranks);
  std::iota(gpus.begin(), gpus.end(), 0);
  std::vector<std::shared_ptr<Stream>> streams;
  for (int gpu : gpus) {
    SHARDROUTE_TRY_VALUE(stream, Stream::create(gpu));
    streams.push_back(stream);
  }

  ncclUniqueId id;
  SHARDROUTE_TRY(checked(ncclGetUniqueId(&id), "ncclGetUniqueId"));
  SHARDROUTE_TRY_VALUE(members, Nccl::join(id, ranks, 0, gpus, options.timeout));
  auto departures = std::make_shared<Departures>();
  std::vector<World> worlds;
  for (int rank = 0; rank < ranks; ++rank) {
    SHARDROUTE_TRY_VALUE(
        world, assembleWorld(std::move(members[rank]), streams[rank], options, departures));
    worlds.push_back(std::move(world));
  }
  return worlds;
}

Result<World> makeCudaWorld(ncclComm_t comm, cudaStream_t stream, const WorldOptions &options) {
  SHARDROUTE_TRY(countGpus(1).status());
  if (!comm)
    return invalidArgument("a CUDA world needs an NCCL communicator, but got null");
  int rank = 0, size = 0, gpu = 0;
  SHARDROUTE_TRY(checked(ncclCommUserRank(comm, &rank), "ncclCommUserRank"));
  SHARDROUTE_TRY(checked(ncclCommCount(comm, &size), "ncclCommCount"));
  SHARDROUTE_TRY(checked(ncclCommCuDevice(comm, &gpu), "ncclCommCuDevice"));
  SHARDROUTE_TRY(runtime::verifyWorld(size, options));

  OnGpu current(gpu);
  auto borrowed = std::make_shared<Stream>(gpu, stream);
  if (borrowed->isCapturing())
    return invalidArgument("a CUDA world needs a stream that runs, but got one under capture");
  SHARDROUTE_TRY_VALUE(own, Nccl::duplicate(comm, rank, options.timeout));
  return assembleWorld(std::move(own), borrowed, options);
}

Result<cudaStream_t> cudaStreamOf(const World &world) {
  SHARDROUTE_TRY_VALUE(stream, streamOf(world));
  return stream->handle();
}

Status runtime::useCudaStream(const World &world, void *stream) {
  SHARDROUTE_TRY_VALUE(own, streamOf(world));
  return own->moveTo(static_cast<cudaStream_t>(stream));
}

} // namespace shardroute
