#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Errors.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;

/// Exchanges `bytes(from, to)` bytes between each pair of ranks, and checks what arrives.
void exchangeAndCheck(Device &device, Communicator &among,
                      const std::function<int64_t(int, int)> &bytes) {
  auto pattern = [](int from, int to, int64_t i) {
    return static_cast<uint8_t>(from * 16 + to + i * 7);
  };
  std::vector<uint8_t> outgoing, expected;
  std::vector<Block> sends, receives;
  for (int peer = 0, me = among.rank(); peer < among.size(); ++peer) {
    sends.push_back({std::ssize(outgoing), bytes(me, peer)});
    receives.push_back({std::ssize(expected), bytes(peer, me)});
    for (int64_t i = 0; i < bytes(me, peer); ++i)
      outgoing.push_back(pattern(me, peer, i));
    for (int64_t i = 0; i < bytes(peer, me); ++i)
      expected.push_back(pattern(peer, me, i));
  }
  DeviceArray<uint8_t> sent(device, outgoing), received(device, std::ssize(expected));
  among.exchange({"test", sent.raw(), sends, received.raw(), receives});
  ASSERT_THAT(among.drain(), isOk());
  EXPECT_EQ(received.read(), expected);
}

void exchangeAndCheck(Rank &rank, const std::function<int64_t(int, int)> &bytes) {
  exchangeAndCheck(rank.device(), rank.communicator(), bytes);
}

/// Has the device check a route that did or did not find `position`.
void check(Rank &rank, const char *place, bool found, int64_t position) {
  DeviceArray<RouteFaults> faults(rank.device(), 1, {{found, position}, {0, 0}});
  rank.kernels().check({0, 37, rank.positionSite(place)}, faults.data(), rank.statusWord());
  EXPECT_THAT(rank.communicator().drain(), isOk());
}

TEST(Communicator, MovesUnevenAndEmptyBlocks) {
  onWorldsOfAllSizes([](Rank &rank) {
    exchangeAndCheck(rank, [](int from, int to) { return (from * 3 + to * 5) % 4; });
  });
}

TEST(Communicator, MovesLargeBlocks) {
  onRanks(3, [](Rank &rank) {
    exchangeAndCheck(rank, [](int from, int to) { return (1 << 20) + from + 3 * to; });
  });
}

TEST(Communicator, ARankWithNothingToSendStaysInStep) {
  onRanks(3, [](Rank &rank) {
    for (int idle : {1, 0, 2, 1})
      exchangeAndCheck(rank, [=](int from, int to) { return from == idle || to == idle ? 0 : 9; });
    exchangeAndCheck(rank, [](int, int) { return 0; });
    EXPECT_EQ(rank.communicator().traffic().collectives, 5);
  });
}

TEST(Communicator, CountsOnlyBytesThatCrossToOtherRanks) {
  onWorldsOfAllSizes([](Rank &rank) {
    exchangeAndCheck(rank, [](int, int) { return 10; });
    EXPECT_EQ(rank.communicator().traffic().bytesSent, 10 * (rank.size() - 1));
  });
}

TEST(Communicator, ASizeMismatchFailsTheReceiver) {
  for (int64_t sentBytes : {4, 12}) {
    onRanks(2, [=](Rank &rank) {
      if (rank.device().location().device_type == kDLCUDA)
        GTEST_SKIP() << "NCCL compares no sizes, so `prepare` must find a mismatch beforehand";
      DeviceArray<uint8_t> from(rank.device(), 16), to(rank.device(), 16);
      std::vector<Block> sends(2), receives(2);
      (rank.rank() == 0 ? sends[1] : receives[0]).bytes = rank.rank() == 0 ? sentBytes : 8;
      rank.communicator().exchange({"test", from.raw(), sends, to.raw(), receives});
      Status status = rank.communicator().drain();
      if (rank.rank() == 1) {
        EXPECT_THAT(status, failsWith(StatusCode::Aborted, "but rank 1 expected 8"));
      }
    });
  }
}

TEST(Communicator, ASizeMismatchWithinARankFailsIt) {
  onRanks(1, [](Rank &rank) {
    DeviceArray<uint8_t> from(rank.device(), 16), to(rank.device(), 16);
    std::vector<Block> sends = {{0, 12}}, receives = {{0, 8}};
    rank.communicator().exchange({"test", from.raw(), sends, to.raw(), receives});
    EXPECT_THAT(rank.communicator().drain(),
                failsWith(StatusCode::Aborted, "sent 12 bytes, but rank 0 expected 8"));
  });
}

TEST(Communicator, AStalledRankTimesOutAndAbortsTheWorld) {
  auto body = [](Rank &rank) {
    if (rank.rank() == 1)
      return;
    auto timedOut = failsWith(StatusCode::Aborted, "timed out after 200 ms");
    EXPECT_THAT(rank.wait(), timedOut);
    EXPECT_THAT(rank.agree("later", Status()), timedOut);
  };
  onRanks(2, body, {200ms});
}

TEST(Communicator, OneSmallBlockForAllMixesWithLargerOnes) {
  onRanks(3, [](Rank &rank) {
    for (int round = 0; round < 60; ++round) {
      // Around the size that threads pass by value.
      auto bytes = [=](int from) { return int64_t{round + from * (round % 3)}; };
      auto value = [=](int from) { return static_cast<uint8_t>(round * 3 + from); };
      std::vector<uint8_t> outgoing(1 + bytes(rank.rank()), value(rank.rank())), expected;
      outgoing[0] = 255;
      std::vector<Block> sends(3, {1, bytes(rank.rank())}), receives;
      for (int peer = 0; peer < 3; ++peer) {
        receives.push_back({std::ssize(expected), bytes(peer)});
        expected.insert(expected.end(), bytes(peer), value(peer));
      }
      DeviceArray<uint8_t> from(rank.device(), outgoing), to(rank.device(), std::ssize(expected));
      rank.communicator().exchange({"test", from.raw(), sends, to.raw(), receives});
      ASSERT_THAT(rank.communicator().drain(), isOk());
      EXPECT_EQ(to.read(), expected);
    }
  });
}

/// Runs `body` on backends that have ragged exchanges, whose memory is the host's.
void onRaggedRanks(int ranks, const std::function<void(Communicator &)> &body,
                   const WorldOptions &options = {}) {
  auto runRank = [&](Rank &rank) {
    if (rank.device().location().device_type == kDLCUDA)
      GTEST_SKIP() << "NCCL needs all sizes beforehand";
    body(rank.communicator());
  };
  onRanks(ranks, runRank, options);
}

/// Sends `bytes(from, to)` bytes into `room`, and checks all of the room unless that fails.
void exchangeRagged(Communicator &among, int64_t room,
                    const std::function<int64_t(int, int)> &bytes) {
  const int me = among.rank();
  std::vector<std::byte> from, to(room * among.size()), expected = to;
  std::vector<Block> sends, receives;
  std::vector<int64_t> arrived(among.size(), -1), sizes;
  for (int peer = 0; peer < among.size(); ++peer) {
    sends.push_back({0, bytes(me, peer)});
    from.resize(std::max(std::ssize(from), bytes(me, peer)), static_cast<std::byte>(me + 1));
    receives.push_back({peer * room, room});
    sizes.push_back(bytes(peer, me));
    std::fill_n(expected.begin() + peer * room, std::min(room, sizes.back()),
                static_cast<std::byte>(peer + 1));
  }
  among.exchange({"test", from.data(), sends, to.data(), receives, false, arrived});
  if (!among.status().ok()) {
    EXPECT_THAT(arrived, testing::Each(0));
    return;
  }
  EXPECT_EQ(arrived, sizes);
  EXPECT_EQ(to, expected);
}

TEST(Ragged, ReportsWhatArrivedAndLeavesTheRestOfTheRoom) {
  for (int ranks : {1, 2, 3, 5}) {
    onRaggedRanks(ranks, [](Communicator &among) {
      for (int64_t unit : {0, 3, 50'000}) {
        exchangeRagged(among, 3 * unit,
                       [=](int from, int to) { return (from + 3 * to) % 4 * unit; });
        exchangeRagged(among, 4 * unit + 1, [=](int from, int) { return from * unit; });
      }
      EXPECT_THAT(among.status(), isOk());
    });
  }
}

TEST(Ragged, CountsTheBytesSentAndNotTheRoom) {
  onRaggedRanks(3, [](Communicator &among) {
    exchangeRagged(among, 100, [](int, int) { return 7; });
    EXPECT_EQ(among.traffic().collectives, 1);
    EXPECT_EQ(among.traffic().bytesSent, 14);
  });
}

TEST(Ragged, MoreThanTheRoomFailsTheReceiver) {
  for (int sender : {0, 1}) {
    for (int64_t room : {0, 8}) {
      onRaggedRanks(2, [=](Communicator &among) {
        exchangeRagged(among, room, [=](int from, int to) { return from == sender && to ? 9 : 0; });
        if (among.rank() == 1) {
          EXPECT_THAT(among.status(),
                      failsWith(StatusCode::Aborted, concat("rank 1 expected at most ", room)));
        }
      });
    }
  }
}

TEST(Ragged, ALargeBlockThatDoesNotFitWritesNothing) {
  auto body = [](Communicator &among) {
    constexpr int64_t bytes = 200'000;
    // MPI may still look at the buffer of a send that was given up.
    static const std::vector<std::byte> from(bytes, std::byte{1});
    std::vector<std::byte> to(bytes);
    std::vector<Block> sends(2), receives(2);
    std::vector<int64_t> arrived(2);
    (among.rank() == 0 ? sends[1] : receives[0]).bytes = bytes / (1 + among.rank());
    among.exchange({"test", from.data(), sends, to.data(), receives, false, arrived});
    if (among.rank() == 1) {
      EXPECT_THAT(among.status(), failsWith(StatusCode::Aborted, "rank 0 sent 200000 bytes"));
    }
    EXPECT_EQ(std::ranges::count(to, std::byte{1}), 0);
  };
  onRaggedRanks(2, body, {1s});
}

TEST(Ragged, AStalledRankTimesOutThoughNothingIsSent) {
  auto body = [](Communicator &among) {
    if (among.rank() == 1)
      return;
    exchangeRagged(among, 8, [](int, int) { return 0; });
    EXPECT_THAT(among.status(), failsWith(StatusCode::Aborted, "timed out after 200 ms"));
  };
  onRaggedRanks(2, body, {200ms});
}

TEST(Ragged, BlocksMayBeLongerThanOneMessage) {
  onRaggedRanks(2, [](Communicator &among) {
    if (among.sharing() == Sharing::Everything)
      GTEST_SKIP() << "threads send no messages";
    constexpr int64_t message = int64_t{1} << 30, room = message + 4096;
    // Pages that are only read take no memory.
    auto *data = static_cast<std::byte *>(
        mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_NE(data, MAP_FAILED);
    madvise(data, room, MADV_HUGEPAGE);
    for (int64_t bytes : {int64_t{5}, message, message + 5}) {
      std::vector<Block> sends(2), receives(2);
      std::vector<int64_t> arrived(2);
      if (among.rank() == 0) {
        sends[1].bytes = bytes;
        data[bytes - 1] = std::byte{7};
      } else {
        receives[0].bytes = room;
      }
      among.exchange({"test", data, sends, data, receives, false, arrived});
      EXPECT_THAT(among.status(), isOk());
      EXPECT_THAT(arrived, testing::ElementsAre(among.rank() * bytes, 0));
      EXPECT_EQ(data[bytes - 1], std::byte{7});
    }
    munmap(data, room);
  });
}

TEST(Group, NumbersItsMembersAsListed) {
  onRanks(5, [](Rank &rank) {
    constexpr std::array placeInGroup = {1, 0, 0, 1, 2};
    Communicator &group =
        rank.communicator().group(rank.rank() % 2 ? Members{1, 3} : Members{2, 0, 4});
    EXPECT_EQ(group.size(), 3 - rank.rank() % 2);
    EXPECT_EQ(group.rank(), placeInGroup[rank.rank()]);
    exchangeAndCheck(rank.device(), group, [](int from, int to) { return 1 + from + 2 * to; });
    EXPECT_THAT(rank.wait(), isOk());
  });
}

TEST(Group, CrossesOthersAndCountsInTheWorldsTraffic) {
  onRanks(4, [](Rank &rank) {
    for (int round = 0; round < 3; ++round)
      for (const Shape &axes : {Shape{0}, Shape{1}, Shape{1, 0}})
        exchangeAndCheck(rank.group({2, 2}, axes), [](int, int) { return 100; });
    EXPECT_EQ(rank.communicator().traffic().collectives, 9);
    EXPECT_EQ(rank.communicator().traffic().bytesSent, 3 * (1 + 1 + 3) * 100);
    EXPECT_EQ(&rank.group({2, 2}, {0, 1}), &rank);
  });
}

TEST(Group, AFaultInOneReachesTheWholeWorld) {
  onRanks(4, [](Rank &rank) {
    check(rank.group({2, 2}, {0}), "op", rank.rank() == 3, 99);
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::OutOfRange, "rank 3: op: position 99"));
  });
}

TEST(Group, ATimeOutInOneAbortsTheWorldAndItsOtherGroups) {
  auto body = [](Rank &rank) {
    Communicator &all = rank.communicator().group({1, 0});
    Communicator &alone = rank.communicator().group({rank.rank()});
    if (rank.rank() == 1)
      return;
    DeviceArray<uint8_t> to(rank.device(), 8);
    std::vector<Block> sends(2), receives = {{0, 8}, {0, 0}};
    all.exchange({"test", nullptr, sends, to.raw(), receives});
    auto timedOut = failsWith(StatusCode::Aborted, "timed out after 1000 ms");
    EXPECT_THAT(all.drain(), timedOut);
    EXPECT_THAT(alone.status(), timedOut);
    EXPECT_THAT(rank.wait(), timedOut);
  };
  onRanks(2, body, {1s});
}

TEST(Agreement, MessagesOfAnyLengthReachAllRanksOrTheFirst) {
  onWorldsOfAllSizes([](Rank &rank) {
    std::vector<std::string> expected(rank.size());
    for (size_t peer = 0; peer < expected.size(); ++peer)
      expected[peer].assign(peer * 3, static_cast<char>('a' + peer));
    EXPECT_EQ(valueOf(rank.allGather("test", expected[rank.rank()])), expected);
    EXPECT_EQ(valueOf(rank.gather("test", expected[rank.rank()])),
              rank.rank() == 0 ? expected : std::vector<std::string>(rank.size()));
  });
}

TEST(Agreement, AMessageMayBeFarLongerThanItsPeers) {
  onRanks(3, [](Rank &rank) {
    std::vector<std::string> expected = {"", "", "short"};
    for (char letter : randomValues<char>(300'001, 0, 127))
      expected[1] += letter;
    EXPECT_TRUE(valueOf(rank.allGather("test", expected[rank.rank()])) == expected);
  });
}

TEST(Agreement, EachMemberOfAGroupGetsItsOwnWord) {
  onRanks(4, [](Rank &rank) {
    for (const Shape &axes : {Shape{0}, Shape{1, 0}}) {
      Rank &group = rank.group({2, 2}, axes);
      auto word = [&](int from, int to) {
        return int64_t{(from + to) % 3} * (group.communicator().worldRankOf(from) - 2);
      };
      std::vector<int64_t> given, expected;
      for (int member = 0; member < group.size(); ++member) {
        given.push_back(word(group.rank(), member));
        expected.push_back(word(member, group.rank()));
      }
      EXPECT_EQ(valueOf(group.tradeWords("test", given)), expected);
    }
  });
}

TEST(Agreement, TheLowestFailingRankSpeaksForAll) {
  onRanks(5, [](Rank &rank) {
    Status mine = rank.rank() >= 2 ? invalidArgument("bad ", rank.rank()) : Status();
    EXPECT_EQ(rank.agree("test", mine).message(), "rank 2: bad 2");
    EXPECT_EQ(rank.agree("test", invalidArgument("same")).message(), "same");
    EXPECT_THAT(rank.agree("test", Status()), isOk());
  });
}

TEST(Wait, GivesEveryRankTheEarliestFaultAndThenForgetsIt) {
  onRanks(3, [](Rank &rank) {
    check(rank, "first", false, 0);
    check(rank, "second", rank.rank() == 2, -40);
    check(rank, "third", true, 99);
    EXPECT_THAT(rank.wait(),
                failsWith(StatusCode::OutOfRange,
                          "rank 2: second: position -40 is out of range for extent 37"));
    EXPECT_THAT(rank.wait(), isOk());
  });
}

TEST(Wait, ADeferredFailureBeatsTheFaultsThatItCauses) {
  onRanks(2, [](Rank &rank) {
    if (rank.rank() == 1)
      rank.deferFailure(invalidArgument("wrong shape"));
    check(rank, "op", true, 99);
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::InvalidArgument, "rank 1: wrong shape"));
  });
}

TEST(LaggingWait, GivesEveryRankEachSnapshotsFaultOneCallLater) {
  onRanks(3, [](Rank &rank) {
    check(rank, "first", rank.rank() == 2, 40);
    EXPECT_THAT(rank.waitLagging(), isOk());
    check(rank, "second", rank.rank() == 1, 41);
    EXPECT_EQ(rank.waitLagging().message(),
              "rank 2: first: position 40 is out of range for extent 37");
    EXPECT_THAT(rank.waitLagging(), failsWith(StatusCode::OutOfRange, "rank 1: second"));
    EXPECT_THAT(rank.waitLagging(), isOk());
    EXPECT_THAT(rank.wait(), isOk());
  });
}

TEST(LaggingWait, LeavesItsSnapshotToAWaitWhichGivesTheEarliestFault) {
  onRanks(2, [](Rank &rank) {
    for (bool early : {true, false}) {
      check(rank, "early", early && rank.rank() == 1, 40);
      EXPECT_THAT(rank.waitLagging(), isOk());
      check(rank, "late", rank.rank() == 0, 41);
      EXPECT_THAT(rank.wait(),
                  failsWith(StatusCode::OutOfRange, early ? "rank 1: early" : "rank 0: late"));
      EXPECT_THAT(rank.wait(), isOk());
    }
  });
}

TEST(LaggingWait, KeepsTheTextOfEachSnapshotsFirstDeferredFailure) {
  onRanks(2, [](Rank &rank) {
    auto defer = [&](const char *text) { rank.deferFailure(invalidArgument(text)); };
    defer("first");
    defer("too late");
    EXPECT_THAT(rank.waitLagging(), isOk());
    defer("second");
    EXPECT_THAT(rank.withFaultsAside([&] { return defer("aside"), rank.wait(); }),
                failsWith(StatusCode::InvalidArgument, "aside"));
    EXPECT_THAT(rank.waitLagging(), failsWith(StatusCode::InvalidArgument, "first"));
    defer("dropped");
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::InvalidArgument, "second"));
    defer("third");
    EXPECT_THAT(rank.wait(), failsWith(StatusCode::InvalidArgument, "third"));
  });
}

TEST(LaggingWait, AStalledRankTimesOut) {
  auto body = [](Rank &rank) {
    if (rank.rank() == 1)
      return;
    // A GPU finds out only when it looks at the snapshot.
    static_cast<void>(rank.waitLagging());
    EXPECT_THAT(rank.waitLagging(), failsWith(StatusCode::Aborted, "timed out after 200 ms"));
  };
  onRanks(2, body, {200ms});
}

} // namespace
} // namespace shardroute::runtime
