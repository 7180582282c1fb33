// What only ranks in one process can do.

#include "Support/StatusMatchers.h"
#include "shardroute/Runtime/Rank.h"

namespace shardroute {
namespace {

TEST(Threads, ManyMoreRanksThanCoresKeepInStep) {
  auto body = [](World &world) {
    for (int round = 0; round < 50; ++round) {
      auto all = valueOf(world.impl()->allGather("test", std::to_string(round * world.rank())));
      EXPECT_EQ(all.back(), std::to_string(round * 63));
    }
    return world.wait();
  };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(64)), body), isOk());
}

TEST(Threads, ARankThatLeavesReleasesItsPeers) {
  auto body = [](World &world) { return world.rank() == 1 ? Status() : world.wait(); };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(3)), body),
              failsWith(StatusCode::Aborted, "wait: rank 1 has left the world"));
}

TEST(Threads, TheCauseIsReportedBeforeItsEchoes) {
  auto body = [](World &world) {
    return world.rank() == 2 ? Status(StatusCode::InvalidArgument, "the cause") : world.wait();
  };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(3)), body),
              failsWith(StatusCode::InvalidArgument, "the cause"));
}

TEST(Threads, RanksInDifferentStepsAreToldSo) {
  auto body = [](World &world) {
    return world.rank() == 0 ? world.wait() : world.impl()->agree("prepare", Status());
  };
  Status status = runOnThreads(valueOf(makeThreadWorlds(2)), body);
  EXPECT_THAT(status, failsWith(StatusCode::Aborted, "rank 0 is in wait"));
  EXPECT_THAT(status, failsWith(StatusCode::Aborted, "rank 1 is in prepare"));
}

TEST(Threads, BadSizesAndTimeoutsAreRefused) {
  constexpr StatusCode invalid = StatusCode::InvalidArgument;
  EXPECT_THAT(makeThreadWorlds(0).status(), failsWith(invalid, "but got 0"));
  EXPECT_THAT(makeThreadWorlds(5000).status(), failsWith(invalid, "at most 4096 ranks"));
  EXPECT_THAT(makeThreadWorlds(2, {std::chrono::milliseconds(-3)}).status(),
              failsWith(invalid, "but got -3"));
}

} // namespace
} // namespace shardroute
