// Lookups through the windows of a node, and along rails.
#include "Runtime/CUDA/CallersGraph.h"
#include "Runtime/Plan/Lookup.h"

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;

/// GPUs that cannot map each other are no failure of ours.
void onMates(int ranks, const std::function<void(World &)> &body,
             const WorldOptions &options = {}) {
  auto unlessUnmapped = [&](World &world) {
    if (const Status mapped = world.impl()->communicator().peerMemory().status(); !mapped.ok())
      GTEST_SKIP() << mapped.message();
    body(world);
  };
  onWorlds(ranks, unlessUnmapped, options);
}

void runRound(World &world, Plan &plan, Lookup &lookup, int round) {
  lookup.load(round);
  EXPECT_THAT(lookup.run(plan), isOk());
  ASSERT_THAT(world.wait(), isOk());
  lookup.expectResults();
}

TEST(PeerMemory, GathersAndAddsWithinANodeAndAcrossNodes) {
  for (auto [ranks, perNode] : {std::pair(2, 2), {5, 5}, {4, 2}}) {
    for (bool captures : {false, true}) {
      auto body = [=](World &world) {
        Plan plan = valueOf(Lookup::compileForNodes(world, perNode).prepare());
        Lookup lookup(world, 0);
        for (int round = 0; round < 3; ++round)
          runRound(world, plan, lookup, round);
        EXPECT_GT(plan.traffic().bytesSent, plan.traffic().networkBytesSent);
        EXPECT_EQ(plan.traffic().networkBytesSent > 0, ranks > perNode);
      };
      onMates(ranks, body, {.captureGraphs = captures});
    }
  }
}

TEST(PeerMemory, ABadPositionFailsOneCallOnEveryRank) {
  for (int perNode : {4, 2}) {
    onMates(4, [=](World &world) {
      Plan plan = valueOf(Lookup::compileForNodes(world, perNode).prepare());
      Lookup lookup(world, 0);
      if (world.rank() == 2)
        lookup.setFirstPosition(16);
      EXPECT_THAT(lookup.run(plan), isOk());
      EXPECT_THAT(world.wait(), failsWith(StatusCode::OutOfRange,
                                          "lookup: position 16 is out of range for extent 16"));
      runRound(world, plan, lookup, 1);
    });
  }
}

TEST(PeerMemory, AGraphIsReplayedAfterTheWindowsHaveGrown) {
  onMates(3, [](World &world) {
    Plan plan = valueOf(Lookup::compileForNodes(world, 3).prepare());
    Lookup lookup(world, 0);
    runRound(world, plan, lookup, 0);
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    Plan roomy = valueOf(Lookup::compileForNodes(world, 3, /*isRoomy=*/true).prepare());
    runRound(world, roomy, lookup, 1);
    for (int round = 2; round < 5; ++round) {
      lookup.load(round);
      graph.launch();
      ASSERT_THAT(world.wait(), isOk());
      lookup.expectResults();
    }
  });
}

TEST(PeerMemory, AllOthersNameARankThatStaysAwayAndKeepTheirTables) {
  auto body = [](World &world) {
    Plan plan = valueOf(Lookup::compileForNodes(world, 3).prepare());
    Lookup lookup(world, 0);
    runRound(world, plan, lookup, 0);
    // In a replay, nothing but the GPU waits.
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    if (world.rank() == 1)
      return;
    cudaStream_t stream = valueOf(cudaStreamOf(world));
    auto readTable = [&] {
      std::vector<float> table(Lookup::rowsPerRank * Lookup::width);
      cudaMemcpyAsync(table.data(), lookup.table(), std::span(table).size_bytes(),
                      cudaMemcpyDeviceToHost, stream);
      EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
      return table;
    };
    const std::vector<float> before = readTable();
    graph.launch();
    EXPECT_EQ(readTable(), before);
    EXPECT_THAT(
        world.wait(),
        failsWith(StatusCode::Aborted, "node_take: timed out after 1000 ms of waiting for rank 1"));
  };
  onMates(3, body, {1s});
}

TEST(PeerMemory, RanksThatCallDifferentPlansAbort) {
  onMates(2, [](World &world) {
    std::array plans = {valueOf(Lookup::compileForNodes(world, 2).prepare()),
                        valueOf(Lookup::compileForNodes(world, 2, /*isRoomy=*/true).prepare())};
    Lookup lookup(world, 0);
    static_cast<void>(lookup.run(plans[world.rank()]));
    EXPECT_THAT(world.wait(),
                failsWith(StatusCode::Aborted, "ranks 0 and 1 called different plans"));
  });
}

TEST(PeerMemory, AWorldWithoutItRefusesAProgramThatNeedsIt) {
  auto body = [](World &world) {
    EXPECT_THAT(Lookup::compileForNodes(world, 2).prepare().status(),
                failsWith(StatusCode::InvalidArgument,
                          "put ranks 0 and 1 together, but those cannot map each other's memory"));
  };
  onWorlds(2, body, {.shareMemory = false});
}

} // namespace
} // namespace shardroute::runtime
