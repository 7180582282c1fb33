// What only ranks in one process can do.

#include "Support/StatusMatchers.h"
#include "shardroute/Runtime/World/Rank.h"

#include <array>
#include <atomic>
#include <thread>

namespace shardroute {
namespace {

using namespace std::chrono_literals;
using runtime::Communicator;
using runtime::Exposure;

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

TEST(Threads, ManyMoreRanksThanCoresReadEachOthersStacks) {
  auto body = [](World &world) {
    Communicator &among = world.impl()->communicator();
    EXPECT_EQ(among.sharing(), runtime::Sharing::Everything);
    std::vector<Exposure> all(among.size());
    for (int round = 0; round < 50; ++round) {
      auto mine = static_cast<std::byte>(round + among.rank());
      among.expose("test", {&mine}, all);
      for (int peer = 0; peer < among.size(); ++peer)
        EXPECT_EQ(*all[peer][0], static_cast<std::byte>(round + peer));
      among.conceal("test", 0);
      EXPECT_THAT(world.wait(), isOk());
    }
    return Status();
  };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(64)), body), isOk());
}

TEST(Threads, ARankThatLeavesReleasesPeersThatExpose) {
  auto body = [](World &world) {
    std::array<Exposure, 3> all{};
    if (world.rank() != 1)
      world.impl()->communicator().expose("test", {}, all);
    return world.impl()->health();
  };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(3)), body),
              failsWith(StatusCode::Aborted, "test: rank 1 has left the world"));
}

TEST(Threads, NoRankGetsAwayWhileAPeerStillReads) {
  std::atomic<bool> read = false;
  auto body = [&](World &world) {
    Communicator &among = world.impl()->communicator();
    const int rank = world.rank();
    auto mine = std::make_unique<std::byte>(std::byte{7});
    std::array<Exposure, 4> all{};
    among.expose("test", {mine.get()}, all);
    if (rank == 0) {
      std::this_thread::sleep_for(100ms);
      for (const Exposure &theirs : all)
        EXPECT_EQ(*theirs[0], std::byte{7});
      read = true;
    }
    if (rank == 1)
      world = World(nullptr);
    else if (rank == 2)
      among.abort({StatusCode::Aborted, "giving up"});
    else
      among.conceal("test", 0);
    EXPECT_TRUE(read) << "on rank " << rank;
    return rank == 0 ? among.status() : Status();
  };
  EXPECT_EQ(runOnThreads(valueOf(makeThreadWorlds(4)), body).code(), StatusCode::Aborted);
}

TEST(Threads, MemoryDoesNotKeepItsRankInTheWorld) {
  std::shared_ptr<void> kept;
  auto body = [&](World &world) {
    if (world.rank() == 0)
      return world.wait();
    kept = valueOf(world.allocate(8));
    return Status();
  };
  EXPECT_THAT(runOnThreads(valueOf(makeThreadWorlds(2)), body),
              failsWith(StatusCode::Aborted, "rank 1 has left the world"));
  *static_cast<int64_t *>(kept.get()) = 1;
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
