// What only the model can show of peer memory: faults that are planted, and what it counts.
#include "Comm/NCCL/Barrier.h"
#include "CudaModel/Faults.h"
#include "CudaModel/PlantedKernels.h"
#include "Runtime/CUDA/CallersGraph.h"
#include "Runtime/Plan/Lookup.h"

#include <barrier>
#include <thread>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;
using cudamodel::expectFault;
using cudamodel::WithSettings;

void onGpus(int ranks, const std::function<void(World &)> &body) {
  onThreads(valueOf(makeCudaThreadWorlds(ranks)), body);
}

/// Rank 0 writes a word of rank 1's window, and rank 1 reads it.
struct Pair {
  explicit Pair(World &world)
      : memory(*valueOf(world.impl()->communicator().peerMemory())),
        mates(memory.matesOf(std::array{0, 1})), stream(valueOf(cudaStreamOf(world))) {
    cudaSetDevice(world.rank());
  }

  void write() const {
    if (mates.self == 0)
      cudamodel::touchWindow(stream, mates, /*writes=*/true);
  }
  void read() const {
    if (mates.self == 1)
      cudamodel::touchWindow(stream, mates, /*writes=*/false);
  }
  void meet() const { memory.barrier(mates, {"test", 0}); }

  PeerMemory &memory;
  Mates mates;
  cudaStream_t stream;
};

void onPair(const std::function<void(const Pair &)> &body) {
  onGpus(2, [&](World &world) {
    body(Pair(world));
    EXPECT_THAT(world.wait(), isOk());
  });
}

constexpr const char *race = "but no barrier orders the two";

TEST(PeerFaults, AMissingBarrier) {
  expectFault(race, [] {
    onPair([](const Pair &pair) {
      pair.write();
      pair.read();
    });
  });
}

TEST(PeerFaults, ABufferThatIsReusedTooEarly) {
  auto twoRounds = [](bool releases) {
    onPair([=](const Pair &pair) {
      for (int round = 0; round < 2; ++round) {
        pair.write();
        pair.meet();
        pair.read();
        if (releases)
          pair.meet();
      }
    });
  };
  twoRounds(/*releases=*/true);
  expectFault(race, [&] { twoRounds(/*releases=*/false); });
}

TEST(PeerFaults, AnEpochThatAGraphHasFrozen) {
  expectFault(race, [] {
    std::barrier hosts(2);
    onGpus(2, [&](World &world) {
      const Pair pair(world);
      CallersGraph graph(world, [&] {
        pair.write();
        cudamodel::meetAtEpoch(pair.stream, pair.mates, 1);
        pair.read();
        cudamodel::meetAtEpoch(pair.stream, pair.mates, 2);
      });
      graph.launch();
      cudaStreamSynchronize(pair.stream);
      // The reader goes first, which a barrier that works would not let it.
      for (int turn : {1, 0}) {
        hosts.arrive_and_wait();
        if (world.rank() == turn) {
          graph.launch();
          cudaStreamSynchronize(pair.stream);
        }
      }
    });
  });
}

TEST(PeerFaults, ABarrierEndsByItsOwnClockWithoutAWatchdog) {
  onGpus(2, [](World &world) {
    const Pair pair(world);
    if (world.rank() == 1)
      return;
    const auto start = std::chrono::steady_clock::now();
    cuda::barrier(pair.stream, pair.mates, {"test", 0}, nullptr,
                  std::chrono::nanoseconds(200ms).count());
    cudaStreamSynchronize(pair.stream);
    EXPECT_GT(std::chrono::steady_clock::now() - start, 190ms);
  });
}

void expectFallback(const std::string &reason) {
  const int64_t before = cudamodel::liveResources();
  testing::internal::CaptureStderr();
  onGpus(4, [&](World &world) {
    EXPECT_THAT(world.impl()->communicator().peerMemory().status().message(),
                testing::HasSubstr(reason));
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      testing::AllOf(testing::HasSubstr("all ranks use NCCL alone"), testing::HasSubstr(reason)));
  EXPECT_EQ(cudamodel::liveResourcesAfterTeardown(before), before);
}

TEST(PeerFaults, AllFallBackIfAnyCallFailsOnOneGpu) {
  for (const char *call : {"cuMemGetAllocationGranularity", "cuMemAddressReserve", "cuMemCreate",
                           "cuMemExportToShareableHandle", "cuMemImportFromShareableHandle",
                           "cuMemMap", "cuMemSetAccess"}) {
    const WithSettings failing({.failingCall = call, .failingGpu = 2});
    expectFallback(std::string(call) + " failed on GPU 2");
  }
}

TEST(PeerFaults, AllFallBackIfSomeGpusCannotMapOthers) {
  const WithSettings apart({.gpusPerNode = 2});
  expectFallback("rank 0 cannot map the memory of rank");
}

TEST(PeerFaults, WindowsThatCannotGrowStayAsTheyWere) {
  const std::vector<World> worlds = valueOf(makeCudaThreadWorlds(2));
  auto prepareRoomy = [](World &world) {
    return Lookup::compileForNodes(world, 2, /*isRoomy=*/true).prepare();
  };
  {
    const WithSettings failing({.failingCall = "cuMemMap", .failingGpu = 1});
    onThreads(worlds, [&](World &world) {
      EXPECT_THAT(prepareRoomy(world).status(), failsWith(StatusCode::OutOfMemory, "a window of"));
    });
  }
  onThreads(worlds, [&](World &world) {
    Plan plan = valueOf(prepareRoomy(world));
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

TEST(PeerFaults, LoadingAKernelHoldsUpNoBarrier) {
  const WithSettings lazy({.loadsLazily = true, .patience = 20s});
  const std::vector<World> worlds = [] {
    const WithSettings eager({});
    return valueOf(makeCudaThreadWorlds(5));
  }();
  onThreads(worlds, [](World &world) {
    Plan plan = valueOf(Lookup::compileForNodes(world, 5).prepare());
    Lookup lookup(world, 0);
    std::this_thread::sleep_for(50ms * world.rank());
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

TEST(PeerFaults, TheRuntimeCountsTheBytesThatCross) {
  constexpr int ranks = 4;
  std::atomic<int64_t> counted = 0;
  const std::vector<World> worlds = valueOf(makeCudaThreadWorlds(ranks));
  cudamodel::takePeerBytes();
  onThreads(worlds, [&](World &world) {
    Plan plan = valueOf(Lookup::compileForNodes(world, ranks).prepare());
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plan), isOk());
    EXPECT_THAT(world.wait(), isOk());
    counted += plan.traffic().bytesSent;
  });
  constexpr int64_t barriers = 4, messageBytes = sizeof(uint64_t) + sizeof(Note);
  EXPECT_EQ(cudamodel::takePeerBytes(), counted + barriers * ranks * (ranks - 1) * messageBytes);
}

} // namespace
} // namespace shardroute::runtime
