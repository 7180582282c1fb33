// A caller that waits for the stream itself, as PyTorch's `item()` does, and not in `World::wait`.

#include "Runtime/CUDA/CallersGraph.h"
#include "Runtime/Plan/Lookup.h"
#include "shardroute/Runtime/World/Processes.h"

#include <atomic>
#include <thread>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;

void synchronize(World &world) {
  EXPECT_EQ(cudaStreamSynchronize(valueOf(cudaStreamOf(world))), cudaSuccess);
}

TEST(Watchdog, EndsAStalledCallOrReplayAndRaisesTheAlarmFirst) {
  for (bool replays : {false, true}) {
    auto body = [=](World &world) {
      Plan plan = valueOf(Lookup::compile(world).prepare());
      Lookup lookup(world, 0);
      // Loading a kernel may wait for the GPU too.
      EXPECT_THAT(lookup.run(plan), isOk());
      ASSERT_THAT(world.wait(), isOk());
      CallersGraph graph(world, [&] { EXPECT_THAT(lookup.run(plan), isOk()); });
      if (world.rank() == 1)
        return;
      auto alarms = std::make_shared<std::atomic<int>>();
      EXPECT_THAT(setAbortAlarm(world, [=](const Status &) { ++*alarms; }), isOk());
      if (replays)
        graph.launch();
      else
        EXPECT_THAT(lookup.run(plan), isOk());
      synchronize(world);
      EXPECT_EQ(*alarms, 1);
      auto stalled = failsWith(StatusCode::Aborted, "all_to_all: timed out after 2000 ms");
      EXPECT_THAT(lookup.run(plan), stalled);
      EXPECT_THAT(world.wait(), stalled);
      EXPECT_EQ(*alarms, 1);
    };
    onWorlds(2, body, {2s});
  }
}

TEST(Watchdog, CountsNeitherIdleTimeNorARunOfExchangesThatEachEnd) {
  auto body = [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    std::this_thread::sleep_for(2500ms);
    // Rank 0 spends nearly all of that time in exchanges of one name.
    for (int call = 0; call < 10; ++call) {
      std::this_thread::sleep_for(250ms * world.rank());
      EXPECT_THAT(lookup.run(plan), isOk());
      synchronize(world);
    }
    EXPECT_THAT(world.wait(), isOk());
  };
  onWorlds(2, body, {2s});
}

} // namespace
} // namespace shardroute::runtime
