#include "World/CUDA/Worlds.h"

#include "Comm/NCCL/NcclCommunicator.h"
#include "Device/CUDA/CudaDevice.h"
#include "Device/CUDA/PoolAllocator.h"
#include "Kernels/Common/CudaKernels.h"
#include "shardroute/CUDA.h"
#include "shardroute/Runtime/World/Processes.h"
#include "shardroute/Runtime/World/Rank.h"

#include <cstdio>
#include <numeric>

namespace shardroute {
namespace runtime::cuda {
namespace {

Result<CudaDevice *> deviceOf(const World &world) {
  if (world.device().device_type == kDLCUDA)
    return &static_cast<CudaDevice &>(world.impl()->device());
  return invalidArgument("only a CUDA world has a stream, but this one is on DLPack device type ",
                         world.device().device_type);
}

Result<std::unique_ptr<CudaDevice>> makeDevice(const std::shared_ptr<Stream> &stream,
                                               bool prefersGraphs) {
  SHARDROUTE_TRY_VALUE(allocator, makePoolAllocator(stream->gpu()));
  auto device = std::make_unique<CudaDevice>(stream, allocator, prefersGraphs);
  giveKernels(*device);
  return device;
}

/// Why the runtime has found no GPU.
std::string explain(const Status &query) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  constexpr int major = CUDART_VERSION / 1000;
  if (driver == 0 || driver / 1000 >= major)
    return concat("no usable driver or GPU: ", query.message());
  return concat("libcuda.so.1 serves CUDA ", driver / 1000, ".", driver % 1000 / 10,
                ", but must serve CUDA ", major, "; upgrade the package nvidia-driver");
}

/// Collective over `comm`. Gives every rank the id that rank 0 makes.
Result<ncclUniqueId> broadcastId(ncclComm_t comm, int rank, const std::shared_ptr<Stream> &stream,
                                 Timeout timeout) {
  struct {
    ncclUniqueId id;
    ncclResult_t outcome;
  } news{};
  if (rank == 0)
    news.outcome = ncclGetUniqueId(&news.id);
  SHARDROUTE_TRY_VALUE(device, makeDevice(stream, false));
  SHARDROUTE_TRY_VALUE(buffer, device->allocate(sizeof(news)));
  SHARDROUTE_TRY(device->upload(buffer.get(), &news, sizeof(news)));
  SHARDROUTE_TRY(checked(
      ncclBroadcast(buffer.get(), buffer.get(), sizeof(news), ncclUint8, 0, comm, stream->handle()),
      "ncclBroadcast"));
  OutsideCapture relaxed;
  SHARDROUTE_TRY(pollUntil(forSetUp(timeout), "all ranks to make the world", [&] {
    Result<bool> isEnqueued = isReady(comm);
    return isEnqueued.ok() && *isEnqueued ? stream->isDone(cudaStreamQuery(stream->handle()))
                                          : isEnqueued;
  }));
  SHARDROUTE_TRY(device->download(&news, buffer.get(), sizeof(news)));
  SHARDROUTE_TRY(checked(news.outcome, "ncclGetUniqueId on rank 0"));
  return news.id;
}

constexpr const char *makingWorld = "making the world";

/// Collective.
Result<std::unique_ptr<Windows>> mapWindows(Rank &rank, NcclCommunicator &communicator,
                                            const WorldOptions &options) {
  if (communicator.nodes().ranksPerNode(rank.size()) == 1)
    return Status(StatusCode::Unavailable, "some rank shares its node with neither neighbour");
  const Founders world = rank.asFounders(makingWorld);
  SHARDROUTE_TRY(world.agree(
      options.shareMemory ? Status()
                          : Status(StatusCode::Unavailable, "sharing memory is turned off")));
  auto windows = Windows::create(world, communicator, communicator.connection(), rank.device());
  if (!windows.ok() && rank.health().ok() && rank.rank() == 0)
    std::fprintf(stderr, "shardroute: all ranks use NCCL alone, since peer memory failed: %s\n",
                 windows.status().message().c_str());
  return windows;
}

} // namespace

Result<int> countGpus(int wanted) {
  SHARDROUTE_TRY(verifyNcclVersion());
  // Without a driver, the count is left unwritten.
  int found = 0;
  Status queried = checked(cudaGetDeviceCount(&found), "cudaGetDeviceCount");
  if (queried.ok() && found >= wanted)
    return found;
  return Status(StatusCode::Unavailable,
                concat("the CUDA backend needs ", counted(wanted, "GPU"), ", but found ", found,
                       queried.ok() ? "" : concat(" (", explain(queried), ")")));
}

Result<World> assembleWorld(std::unique_ptr<Nccl> nccl, const std::shared_ptr<Stream> &stream,
                            const WorldOptions &options, std::shared_ptr<ProcessPeers> peers) {
  stream->addSide();
  SHARDROUTE_TRY_VALUE(device, makeDevice(stream, options.captureGraphs));
  SHARDROUTE_TRY_VALUE(
      connection, Connection::create(std::move(nccl), stream, options.timeout, std::move(peers)));
  SHARDROUTE_TRY_VALUE(communicator, NcclCommunicator::create(std::move(connection), *device));
  return Rank::makeWorld(std::move(device), std::move(communicator));
}

Status connect(World &world, const WorldOptions &options) {
  Rank &rank = *world.impl();
  auto &communicator = static_cast<NcclCommunicator &>(rank.communicator());
  communicator.meetProcessPeers(makingWorld);
  SHARDROUTE_TRY(communicator.setUp([] { return Status(); }));
  SHARDROUTE_TRY(communicator.setUp([&] {
    SHARDROUTE_TRY(rank.findNodes());
    communicator.usePeerMemory(mapWindows(rank, communicator, options));
    return rank.health();
  }));
  communicator.forgetTraffic();
  return {};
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
  auto peers = std::make_shared<ProcessPeers>(ranks);
  std::vector<World> worlds;
  for (int rank = 0; rank < ranks; ++rank) {
    SHARDROUTE_TRY_VALUE(world,
                         assembleWorld(std::move(members[rank]), streams[rank], options, peers));
    worlds.push_back(std::move(world));
  }
  SHARDROUTE_TRY(runOnThreads(worlds, [&](World &world) { return connect(world, options); }));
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
  SHARDROUTE_TRY_VALUE(borrowed, Stream::borrow(gpu, stream));
  // One that is split from `comm` may share its abort flag, whatever we ask for.
  SHARDROUTE_TRY_VALUE(id, broadcastId(comm, rank, borrowed, options.timeout));
  std::shared_ptr<ProcessPeers> peers = ProcessPeers::enrol(id);
  SHARDROUTE_TRY_VALUE(own, Nccl::join(id, size, rank, {&gpu, 1}, options.timeout));
  SHARDROUTE_TRY_VALUE(world, assembleWorld(std::move(own[0]), borrowed, options, peers));
  SHARDROUTE_TRY(connect(world, options));
  return world;
}

Result<cudaStream_t> cudaStreamOf(const World &world) {
  SHARDROUTE_TRY_VALUE(device, deviceOf(world));
  return device->stream()->handle();
}

Status runtime::useCudaStream(const World &world, void *stream) {
  SHARDROUTE_TRY_VALUE(device, deviceOf(world));
  return device->stream()->moveTo(static_cast<cudaStream_t>(stream));
}

Status runtime::useGpuAllocator(const World &world, std::shared_ptr<GpuAllocator> allocator) {
  SHARDROUTE_TRY_VALUE(device, deviceOf(world));
  device->useAllocator(std::move(allocator));
  return {};
}

Status runtime::setAbortAlarm(const World &world, std::function<void(const Status &)> alarm) {
  SHARDROUTE_TRY(deviceOf(world).status());
  static_cast<NcclCommunicator &>(world.impl()->communicator())
      .connection()
      .setAlarm(std::move(alarm));
  return {};
}

} // namespace shardroute
