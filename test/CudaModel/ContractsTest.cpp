// What NCCL and CUDA ask of us beyond each single call: links, memory, and how a world ends.

#include "CudaModel/Model/Model.h"
#include "Runtime/CUDA/CallersGraph.h"
#include "Runtime/Comm/ThreadTransport.h"
#include "Runtime/Plan/Lookup.h"
#include "shardroute/Runtime/Plan/Calls.h"

#include <barrier>
#include <latch>
#include <optional>
#include <thread>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;
using cudamodel::WithSettings;

/// Each rank makes a world as a process would, and owns it.
void onProcesses(int ranks, const std::function<void(World)> &body,
                 const std::function<WorldOptions(int rank)> &optionsOf = {}) {
  WithSettings machine({.ranksAreProcesses = true});
  onTransports(ranks, [&](const std::shared_ptr<Transport> &transport) {
    const int rank = transport->rank();
    body(valueOf(
        makeCudaProcessWorld(*transport, rank, optionsOf ? optionsOf(rank) : WorldOptions())));
  });
}

/// Sends a byte to the next rank of a ring.
void shift(CallContext *context, void *const *buffers) {
  Rank &rank = context->rank;
  std::ranges::fill(rank.sendBlocks(), Block{});
  std::ranges::fill(rank.receiveBlocks(), Block{});
  rank.sendBlocks()[(rank.rank() + 1) % rank.size()] = {0, 1};
  rank.receiveBlocks()[(rank.rank() + rank.size() - 1) % rank.size()] = {1, 1};
  auto *workspace = static_cast<std::byte *>(buffers[0]);
  rank.communicator().exchange(
      {"shift", workspace, rank.sendBlocks(), workspace, rank.receiveBlocks()});
}

TEST(Links, AreThoseOfThePlansAndAtMostThreeMore) {
  onWorlds(16, [](World &world) {
    const int gpu = world.rank();
    EXPECT_THAT(world.impl()->agree("test", Status()), isOk());
    EXPECT_THAT(world.wait(), isOk());
    std::set<int> peers = cudamodel::linkedPeers(gpu);
    EXPECT_LE(peers.size(), 3);

    Plan plan = valueOf(executableOf(world, {.run = shift, .workspaceBytes = 2}).prepare());
    peers.insert({(gpu + 1) % 16, (gpu + 15) % 16});
    EXPECT_EQ(cudamodel::linkedPeers(gpu), peers);
    const int64_t prepared = cudamodel::linkBytes(gpu);
    EXPECT_THAT(plan.run({}, {}), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(cudamodel::linkBytes(gpu), prepared);
  });
}

TEST(Links, ToAllOfEightGpusTakeAQuarterOfNcclsDefault) {
  onWorlds(8, [](World &world) {
    const Plan plan = valueOf(Lookup::compile(world).prepare());
    EXPECT_EQ(cudamodel::linkedPeers(world.rank()).size(), 7);
    EXPECT_LE(cudamodel::linkBytes(world.rank()), (int64_t{7} * 32 * 12 << 20) / 4);
  });
}

// Rank 0 has all of its links already, but would wait for the two others while they open theirs.
TEST(Links, OpenOutsideTheTimeOutOfAnyRanksExchange) {
  std::vector<World> worlds = valueOf(makeCudaThreadWorlds(3, {1s}));
  WithSettings machine({.linkSetUp = 2s});
  onThreads(worlds, [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plan), isOk());
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

TEST(Links, NeedNoEagerCallBeforeACapture) {
  onWorlds(3, [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    graph.launch();
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

// Rank 0 gives up on rank 2, and its send to rank 1 then goes ahead with a stale report.
TEST(Relay, ARankThatHasAbortedPassesNoSuccessOn) {
  std::latch done(3);
  auto body = [&](World world) {
    if (world.rank() < 2) {
      EXPECT_THAT(world.wait(),
                  failsWith(StatusCode::Aborted,
                            world.rank() == 0 ? "timed out after 1000 ms" : "rank 0 has aborted"));
    }
    done.arrive_and_wait();
  };
  onProcesses(3, body, [](int rank) { return WorldOptions{rank == 0 ? 1s : 60s}; });
}

TEST(Memory, ComesAndGoesWhileAPeersExchangeWaitsForThisRank) {
  WithSettings machine({.patience = 5s});
  std::barrier turn(2);
  onWorlds(2, [&](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    std::optional<Plan> other = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    if (world.rank() == 1) {
      EXPECT_THAT(lookup.run(plan), isOk());
    }
    turn.arrive_and_wait();
    if (world.rank() == 0) {
      EXPECT_THAT(world.allocate(1000).status(), isOk());
      other.reset();
      EXPECT_THAT(lookup.run(plan), isOk());
    }
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

TEST(Memory, AHostMessageWaitsForAThreadThatIsStillAllocating) {
  WithSettings machine({.patience = 5s});
  onRanks(2, [](Rank &rank) {
    std::this_thread::sleep_for(200ms * rank.rank());
    EXPECT_THAT(rank.agree("test", rank.kernels().products().prepare()), isOk());
  });
}

TEST(Memory, ThatWorkStillUsesIsFreedAfterItAndCanBeHadAgain) {
  WithSettings machine({.bytesPerGpu = 4 << 20});
  onDevices([](Device &device) {
    for (int round = 0; round < 3; ++round) {
      const Buffer most = valueOf(device.allocate(3 << 20));
      device.fill({3 << 20, 1, 0}, most.get());
    }
    EXPECT_THAT(device.status(), isOk());
  });
}

TEST(Memory, OfADroppedPlanGoesAfterItsLastGraph) {
  onWorlds(1, [](World &world) {
    Lookup lookup(world, 0);
    const int64_t before = cudamodel::liveResources();
    for (int round = 0; round < 3; ++round) {
      std::optional<Plan> plan = valueOf(Lookup::compile(world).prepare());
      CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(*plan), isOk()); });
      plan.reset();
      graph.launch();
    }
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_LE(cudamodel::liveResources(), before);
  });
}

TEST(Teardown, DoesNotWaitForeverForTheOtherRanksOfTheNode) {
  std::latch firstHasEnded(1);
  onProcesses(2, [&](World world) {
    const bool isFirst = world.rank() == 0;
    if (!isFirst)
      firstHasEnded.wait();
    world = World(nullptr);
    if (isFirst)
      firstHasEnded.count_down();
  });
  EXPECT_EQ(cudamodel::liveResourcesAfterTeardown(), 0);
}

TEST(Teardown, AGraphThatOutlivesItsWorldStillReplays) {
  onProcesses(2, [](World world) {
    std::optional<Plan> plan =
        valueOf(executableOf(world, {.run = shift, .workspaceBytes = 2}).prepare());
    CallersGraph graph(world, [&] { EXPECT_THAT(plan->run({}, {}), isOk()); });
    plan.reset();
    world = World(nullptr);
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    graph.launchOn(stream);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    cudaStreamDestroy(stream);
  });
  EXPECT_EQ(cudamodel::liveResourcesAfterTeardown(), 0);
}

TEST(Teardown, AProcessExitsThoughAGraphAndAPeerLiveOn) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto body = [](World world) {
    std::optional<Plan> plan =
        valueOf(executableOf(world, {.run = shift, .workspaceBytes = 2}).prepare());
    const CallersGraph graph(world, [&] { EXPECT_THAT(plan->run({}, {}), isOk()); });
    if (world.rank() == 1)
      std::this_thread::sleep_for(1h);
    plan.reset();
    world = World(nullptr);
    std::exit(0);
  };
  EXPECT_EXIT(onProcesses(2, body), testing::ExitedWithCode(0), "");
}

} // namespace
} // namespace shardroute::runtime
