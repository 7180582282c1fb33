// What the backend does on machines, and in mishaps, that only the model can arrange.

#include "CudaModel/Model/Model.h"
#include "Runtime/Kernels/KernelData.h"
#include "Runtime/Plan/Lookup.h"
#include "shardroute/CUDA.h"

#include <latch>
#include <thread>

namespace shardroute::runtime {
namespace {

using cudamodel::WithSettings;

/// Every test of the suite, failed worlds included, must give back all that it took.
class NothingLeaks : public testing::Environment {
  void TearDown() override { EXPECT_EQ(cudamodel::liveResourcesAfterTeardown(), 0); }
};
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): as for each test's own registration.
const testing::Environment *const nothingLeaks =
    testing::AddGlobalTestEnvironment(new NothingLeaks);

Status runLookup(World &world) {
  Plan plan = valueOf(Lookup::compile(world).prepare());
  Lookup lookup(world, 1);
  if (Status status = lookup.run(plan); !status.ok())
    return status;
  Status status = world.wait();
  if (status.ok())
    lookup.expectResults();
  return status;
}

TEST(CudaWorlds, AreUnavailableWithoutADriver) {
  WithSettings machine({.hasDriver = false});
  EXPECT_THAT(makeCudaThreadWorlds(2).status(),
              failsWith(StatusCode::Unavailable, "needs 2 GPUs, but found 0 (no usable driver"));
}

TEST(CudaWorlds, AreUnavailableWithTooFewGpus) {
  WithSettings machine({.gpus = 3});
  EXPECT_THAT(makeCudaThreadWorlds(4).status(),
              failsWith(StatusCode::Unavailable, "needs 4 GPUs, but found 3"));
}

TEST(CudaWorlds, NameALibraryThatIsTooOldAndItsPackage) {
  auto refusalOn = [](const cudamodel::Settings &settings) {
    WithSettings machine(settings);
    return makeCudaThreadWorlds(1).status();
  };
  EXPECT_THAT(refusalOn({.ncclVersion = 22105}),
              failsWith(StatusCode::Unavailable, "needs NCCL 2.26.0 or later, but libnccl.so.2 is "
                                                 "2.21.5; upgrade what brought it"));
  EXPECT_THAT(refusalOn({.driverVersion = 11080}),
              failsWith(StatusCode::Unavailable, "libcuda.so.1 serves CUDA 11.8, but must serve"));
}

TEST(CudaWorlds, FreeMemoryOnAStreamThatIsNeverIdle) {
  const std::vector<World> worlds = valueOf(makeCudaThreadWorlds(1));
  Device &device = worlds.front().impl()->device();
  const Buffer busy = valueOf(device.allocate(8));
  const int64_t before = cudamodel::liveResources();
  for (int round = 0; round < 100; ++round) {
    device.fill({8, 1, 0}, busy.get());
    const Buffer dropped = valueOf(device.allocate(8));
    device.fill({8, 1, 0}, dropped.get());
  }
  EXPECT_LE(cudamodel::liveResources(), before + 4);
}

TEST(CudaWorlds, RefuseBadArguments) {
  EXPECT_THAT(makeCudaThreadWorlds(0).status(), failsWith(StatusCode::InvalidArgument, "got 0"));
  EXPECT_THAT(makeCudaWorld(nullptr, nullptr).status(),
              failsWith(StatusCode::InvalidArgument, "but got null"));
}

TEST(CudaWorlds, LeaveTheCurrentDeviceAsItWas) {
  onWorlds(8, [](World &world) {
    ASSERT_EQ(cudaSetDevice(40), cudaSuccess);
    EXPECT_THAT(runLookup(world), isOk());
    int current = 0;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 40);
    EXPECT_EQ(world.device().device_id, world.rank());
  });
}

/// Runs `body` on two ranks that make their own communicators and streams, on GPUs 5 and 6.
/// Whatever is split from those shares their abort flag.
void onCallersRanks(bool blocking, const std::function<void(ncclComm_t, cudaStream_t)> &body) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  auto runRank = [&](int rank) {
    cudaSetDevice(5 + rank);
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = blocking;
    config.splitShare = 1;
    ncclComm_t comm = nullptr;
    for (ncclResult_t state = ncclCommInitRankConfig(&comm, 2, id, rank, &config);
         state == ncclInProgress; std::this_thread::yield())
      ncclCommGetAsyncError(comm, &state);
    body(comm, stream);
    // These are faults if the world has ended what it only borrowed.
    ncclCommDestroy(comm);
    cudaStreamDestroy(stream);
  };
  std::jthread first(runRank, 0), second(runRank, 1);
}

TEST(CallersCommunicator, ServesAWorldOnTheCallersStream) {
  for (bool blocking : {false, true}) {
    onCallersRanks(blocking, [](ncclComm_t comm, cudaStream_t stream) {
      World world = valueOf(makeCudaWorld(comm, stream));
      EXPECT_EQ(world.device().device_id, 5 + world.rank());
      EXPECT_EQ(valueOf(cudaStreamOf(world)), stream);
      EXPECT_THAT(runLookup(world), isOk());
    });
  }
}

TEST(CallersCommunicator, SurvivesTheAbortOfItsWorld) {
  onCallersRanks(true, [](ncclComm_t comm, cudaStream_t stream) {
    World stalled = valueOf(makeCudaWorld(comm, stream, {std::chrono::milliseconds(50)}));
    if (stalled.rank() == 0) {
      EXPECT_THAT(stalled.wait(), failsWith(StatusCode::Aborted, "timed out after 50 ms"));
    }
    World fresh = valueOf(makeCudaWorld(comm, stream));
    EXPECT_THAT(runLookup(fresh), isOk());
  });
}

TEST(CallersCommunicator, RanksThatDifferOnGraphsAreToldSo) {
  onCallersRanks(true, [](ncclComm_t comm, cudaStream_t stream) {
    int rank = 0;
    ncclCommUserRank(comm, &rank);
    World world = valueOf(makeCudaWorld(comm, stream, {.captureGraphs = rank == 1}));
    EXPECT_THAT(Lookup::compile(world).prepare().status(),
                failsWith(StatusCode::InvalidArgument, "rank 1 has the capture of a graph"));
  });
}

TEST(Launches, AnExchangeIsOneGroupAndAReplayIsOneGraph) {
  for (bool captureGraphs : {false, true}) {
    auto body = [=](World &world) {
      Plan plan = valueOf(Lookup::compile(world).prepare());
      Lookup lookup(world, 0);
      const cudamodel::Launches before = cudamodel::launches();
      EXPECT_THAT(lookup.run(plan), isOk());
      const cudamodel::Launches after = cudamodel::launches();
      EXPECT_EQ(after.graphs - before.graphs, captureGraphs ? 1 : 0);
      EXPECT_EQ(after.groups - before.groups, captureGraphs ? 0 : 3);
      EXPECT_EQ(after.kernels == before.kernels, captureGraphs);
      EXPECT_THAT(world.wait(), isOk());
    };
    onWorlds(3, body, {.captureGraphs = captureGraphs});
  }
}

TEST(Mishaps, AnAsynchronousErrorAbortsEveryRank) {
  for (bool captureGraphs : {false, true}) {
    std::latch enqueued(2);
    auto body = [&](World &world) {
      Plan plan = valueOf(Lookup::compile(world).prepare());
      Lookup lookup(world, 0);
      EXPECT_THAT(lookup.run(plan), isOk());
      enqueued.arrive_and_wait();
      if (world.rank() == 1)
        cudamodel::breakLinks(1, ncclRemoteError);
      auto broken = failsWith(StatusCode::Aborted, "network error");
      EXPECT_THAT(world.wait(), broken);
      EXPECT_THAT(lookup.run(plan), broken);
    };
    onWorlds(2, body, {.captureGraphs = captureGraphs});
  }
}

TEST(Mishaps, ARankThatLeavesReleasesItsPeers) {
  auto body = [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    if (world.rank() == 1)
      return Status();
    Status status = lookup.run(plan);
    return status.ok() ? world.impl()->communicator().drain() : status;
  };
  for (bool captureGraphs : {false, true})
    EXPECT_THAT(
        runOnThreads(valueOf(makeCudaThreadWorlds(2, {.captureGraphs = captureGraphs})), body),
        failsWith(StatusCode::Aborted, "rank 1 has left the world"));
}

TEST(Mishaps, AFullGpuFailsPrepareOnEveryRankAndLeavesTheWorldUsable) {
  WithSettings machine({.bytesPerGpu = 1 << 20});
  onWorlds(2, [](World &world) {
    Code code{.workspaceBytes = world.rank() * (int64_t{2} << 20)};
    EXPECT_THAT(executableOf(world, code).prepare().status(),
                failsWith(StatusCode::OutOfMemory, "cannot allocate 2097152 bytes on GPU 1"));
    EXPECT_THAT(runLookup(world), isOk());
  });
}

TEST(Mishaps, ASortThatNeedsMoreThanWasPlannedFailsInsteadOfOverflowing) {
  WithSettings machine({.sortTilePairs = 1});
  onRanks(1, [](Rank &rank) {
    SortParams params{1000, 10, 4, 0};
    DeviceArray<int32_t> slots(rank.device(), 1000), order(rank.device(), 2000);
    DeviceArray<uint8_t> scratch(rank.device(), scratchBytes(kDLCUDA, params));
    rank.kernels().sort(params, slots.data(), order.data(), scratch.data());
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::Aborted, "sort failed"));
  });
}

TEST(Mishaps, ABucketWhoseSortOrScanNeedsMoreThanWasPlannedFails) {
  for (cudamodel::Settings settings :
       {cudamodel::Settings{.sortTilePairs = 1}, {.scanTileNumbers = 1}}) {
    WithSettings machine(settings);
    onRanks(1, [](Rank &rank) {
      const BucketParams params{{20000, 4, 4, 2}, 2, 0};
      const Integers rowBounds = {0, 1, 2}, roomBounds = {0, 0, 1};
      Device &device = rank.device();
      const DeviceSlots index(device, 4, Integers(20000)), places(device, 4, Integers(20000)),
          requests(device, 4, {0});
      DeviceArray<int64_t> needed(device, 1);
      DeviceArray<RouteFaults> faults(device, 1);
      const DeviceBytes scratch = scratchFor(device, params);
      rank.kernels().bucket(params, rowBounds, roomBounds, index.data(),
                            {places.data(), requests.data(), nullptr, needed.data(), faults.data()},
                            scratch.data());
      EXPECT_THAT(rank.wait(), failsWith(StatusCode::Aborted, "bucket failed"));
    });
  }
}

TEST(Mishaps, AnExpansionWhoseScanNeedsMoreThanWasPlannedFails) {
  WithSettings machine({.scanTileNumbers = 1});
  onRanks(1, [](Rank &rank) {
    const Integers bounds = {0, 1000};
    const DeviceSlots requests(rank.device(), 4, Integers(1000));
    const DeviceBytes scratch = scratchFor(rank.device(), ExpandParams{4, 0}, 1000);
    rank.kernels().expand({4, 0}, bounds, bounds, requests.data(), {}, scratch.data());
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::Aborted, "expand failed"));
  });
}

TEST(Mishaps, RequestsThatTakeMoreUnitsThanPromisedStayWithinTheirRoom) {
  onDevices([](Device &device) {
    const Integers bounds = {0, 2, 4}, roomBounds = {0, 3, 5};
    const DeviceSlots requests(device, 4, {-1, -2, -3, 4}), terms(device, 4, Integers(5));
    const DeviceBytes scratch = scratchFor(device, ExpandParams{4, 1}, 4);
    device.kernels().expand({4, 1}, bounds, roomBounds, requests.data(), {.terms = terms.data()},
                            scratch.data());
    EXPECT_EQ(terms.read(), (Integers{-1, filler, filler, -3, filler}));
  });
}

} // namespace
} // namespace shardroute::runtime
