// Calls inside the caller's own capture.

#include "Runtime/CUDA/CallersGraph.h"
#include "Runtime/Plan/Lookup.h"

namespace shardroute::runtime {
namespace {

/// Runs `body` with a plan that has run once, whether or not the plan has a graph of its own.
void onWarmPlans(const std::function<void(World &, Plan &, Lookup &)> &body) {
  auto withPlan = [&](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    EXPECT_THAT(lookup.run(plan), isOk());
    ASSERT_THAT(world.wait(), isOk());
    body(world, plan, lookup);
  };
  for (int ranks : {1, 2})
    for (bool captureGraphs : {false, true})
      onWorlds(ranks, withPlan, {.captureGraphs = captureGraphs});
}

TEST(CallersCapture, WorksAsTheManualShows) {
  onWorlds(1, [](World &world) {
    const Executable compiled = Lookup::compile(world);
    Plan plan = valueOf(compiled.prepare());
    Device &device = world.impl()->device();
    DeviceArray<float> table(device, Lookup::rowsPerRank * Lookup::width);
    DeviceArray<float> rows(device, Lookup::positions * Lookup::width);
    DeviceArray<int64_t> index(device, Lookup::positions);
    const std::array inputs = {table.view(compiled.arguments()[0]),
                               index.view(compiled.arguments()[1])};
    const std::array outputs = {rows.view(compiled.results()[0]), inputs[0]};
    EXPECT_THAT(plan.run(inputs, outputs), isOk());
    ASSERT_THAT(world.wait(), isOk());

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    cudaStream_t stream = *cudaStreamOf(world);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    Status captured = plan.run(inputs, outputs);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&replay, graph, 0);
    index.write({99});
    cudaGraphLaunch(replay, stream); // for each step, with new contents in the same tensors
    Status outcome = world.wait();   // reports a bad position of any replay

    EXPECT_THAT(captured, isOk());
    EXPECT_THAT(outcome, failsWith(StatusCode::OutOfRange, "position 99"));
    cudaGraphExecDestroy(replay);
    cudaGraphDestroy(graph);
  });
}

TEST(CallersCapture, ReplaysWithNewIndicesAndReportsTheirFaults) {
  onWarmPlans([](World &world, Plan &plan, Lookup &lookup) {
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    for (int round = 1; round <= 2; ++round) {
      lookup.load(round);
      graph.launch();
      ASSERT_THAT(world.wait(), isOk());
      lookup.expectResults();

      lookup.setFirstPosition(99);
      graph.launch();
      EXPECT_THAT(world.wait(), failsWith(StatusCode::OutOfRange, "position 99"));
    }
  });
}

TEST(CallersCapture, AGraphKeepsWhatItUsesOfAPlanThatIsDropped) {
  onWarmPlans([](World &world, Plan &plan, Lookup &lookup) {
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    plan = valueOf(Lookup::compile(world).prepare());
    Lookup other(world, 5);
    lookup.load(1);
    graph.launch();
    EXPECT_THAT(other.run(plan), isOk());
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
    other.expectResults();
  });
}

TEST(CallersCapture, OfAnotherStreamSurvivesAPlanThatIsDroppedMeanwhile) {
  onWorlds(1, [](World &world) {
    std::optional<Plan> plan = valueOf(Lookup::compile(world).prepare());
    cudaStream_t other = nullptr;
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaStreamBeginCapture(other, cudaStreamCaptureModeThreadLocal), cudaSuccess);
    plan.reset();
    ASSERT_EQ(cudaStreamEndCapture(other, &graph), cudaSuccess);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(other);
    EXPECT_THAT(world.wait(), isOk());
  });
}

TEST(CallersCapture, AWrongTensorFailsEveryReplayOnEveryRank) {
  onWarmPlans([](World &world, Plan &plan, Lookup &lookup) {
    CallersGraph graph(world, [&] {
      Status status = world.rank() == 0 ? lookup.runWithWrongShape(plan) : lookup.run(plan);
      EXPECT_EQ(status.ok(), world.rank() != 0);
    });
    EXPECT_THAT(world.wait(), isOk());
    for (int replay = 0; replay < 2; ++replay) {
      graph.launch();
      EXPECT_THAT(world.wait(), failsWith(StatusCode::InvalidArgument, "has shape [19]"));
    }
  });
}

TEST(CallersCapture, WhatWouldWaitIsRefusedAndSpoilsNothing) {
  onWarmPlans([](World &world, Plan &plan, Lookup &lookup) {
    auto refused = failsWith(StatusCode::InvalidArgument, "the stream is being captured");
    CallersGraph graph(world, [&] {
      EXPECT_THAT(world.wait(), refused);
      EXPECT_THAT(Lookup::compile(world).prepare().status(), refused);
      EXPECT_THAT(lookup.run(plan), isOk());
    });
    lookup.load(1);
    graph.launch();
    ASSERT_THAT(world.wait(), isOk());
    lookup.expectResults();
  });
}

TEST(CallersCapture, ATimeOutReturnsWhileTheGraphLives) {
  auto body = [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
    if (world.rank() == 1)
      return;
    graph.launch();
    EXPECT_THAT(world.wait(), failsWith(StatusCode::Aborted, "timed out after 2000 ms"));
  };
  onWorlds(2, body, {std::chrono::seconds(2)});
}

TEST(CudaStream, OnlyACudaWorldHasOne) {
  EXPECT_THAT(cudaStreamOf(valueOf(makeThreadWorlds(1))[0]).status(),
              failsWith(StatusCode::InvalidArgument, "DLPack device type 1"));
}

TEST(CallersCapture, ReplaysBucketsWithTheBoundsThatTheyHadAtCapture) {
  onWorlds(1, [](World &world) {
    constexpr int32_t filler = INT32_MIN;
    Device &device = world.impl()->device();
    const BucketParams bucket{{3, 4, 4, 8}, 2, 0};
    const ExpandParams expand{4, 1};
    DeviceArray<int32_t> index(device, 3), places(device, 3), requests(device, 2), units(device, 2);
    DeviceArray<int64_t> needed(device, 1);
    DeviceArray<RouteFaults> faults(device, 1);
    DeviceArray<uint8_t> scratch(device,
                                 scratchBytes(kDLCUDA, bucket) + scratchBytes(kDLCUDA, expand, 2));
    auto issue = [&] {
      const std::vector<int64_t> rows = {0, 4, 8}, room = {0, 0, 2}, unitRoom = {0, 0, 3};
      device.kernels().bucket(
          bucket, rows, room, index.data(),
          {places.data(), requests.data(), nullptr, needed.data(), faults.data()}, scratch.data());
      device.kernels().expand(expand, room, unitRoom, requests.data(), {.units = units.data()},
                              scratch.data());
    };
    issue();
    CallersGraph graph(world, issue);
    index.write({7, 5, 5});
    graph.launch();
    EXPECT_THAT(units.read(), testing::ElementsAre(~0, 2));
    index.write({1, 6, 2});
    graph.launch();
    EXPECT_THAT(units.read(), testing::ElementsAre(0, filler));
    EXPECT_THAT(needed.read(), testing::ElementsAre(1));
  });
}

} // namespace
} // namespace shardroute::runtime
