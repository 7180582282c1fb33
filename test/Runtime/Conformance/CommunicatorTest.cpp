#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Errors.h"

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
  rank.device().check({0, 37, rank.positionSite(place)}, faults.data(), rank.statusWord());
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

TEST(Split, GroupsByColorAndOrdersByKeyThenRank) {
  onRanks(5, [](Rank &rank) {
    constexpr std::array keys = {7, 0, -1, 0, 7}, placeInPart = {1, 0, 0, 1, 2};
    Communicator *part = valueOf(rank.communicator().split(rank.rank() % 2, keys[rank.rank()]));
    EXPECT_EQ(part->size(), 3 - rank.rank() % 2);
    EXPECT_EQ(part->rank(), placeInPart[rank.rank()]);
    // The two parts need not keep step with each other.
    for (int round = 0; round < part->size(); ++round)
      exchangeAndCheck(rank.device(), *part, [](int from, int to) { return 1 + from + 2 * to; });
    EXPECT_THAT(rank.wait(), isOk());
  });
}

TEST(Split, ANegativeColorJoinsNothing) {
  onRanks(3, [](Rank &rank) {
    Communicator *part = valueOf(rank.communicator().split(rank.rank() == 1 ? -5 : 0, 0));
    EXPECT_EQ(part ? part->size() : 0, rank.rank() == 1 ? 0 : 2);
    EXPECT_THAT(rank.wait(), isOk());
  });
}

TEST(Split, TrafficCountsInEveryAncestor) {
  onWorldsOfAllSizes([](Rank &rank) {
    Communicator *all = valueOf(rank.communicator().split(0, 0));
    Communicator *pair = valueOf(all->split(rank.rank() / 2, 0));
    exchangeAndCheck(rank.device(), *pair, [](int, int) { return 10; });
    exchangeAndCheck(rank.device(), *all, [](int, int) { return 3; });
    EXPECT_EQ(pair->traffic().collectives, 1);
    EXPECT_EQ(all->traffic().collectives, 2);
    EXPECT_EQ(rank.communicator().traffic().collectives, 2);
    EXPECT_EQ(rank.communicator().traffic().bytesSent,
              10 * (pair->size() - 1) + 3 * (rank.size() - 1));
  });
}

TEST(Split, ATimeOutInAPartAbortsTheWorldAndItsOtherParts) {
  auto body = [](Rank &rank) {
    Communicator *all = valueOf(rank.communicator().split(0, 0));
    Communicator *alone = valueOf(rank.communicator().split(rank.rank(), 0));
    if (rank.rank() == 1)
      return;
    DeviceArray<uint8_t> to(rank.device(), 8);
    std::vector<Block> sends(2), receives = {{0, 0}, {0, 8}};
    all->exchange({"test", nullptr, sends, to.raw(), receives});
    auto timedOut = failsWith(StatusCode::Aborted, "timed out after 1000 ms");
    EXPECT_THAT(all->drain(), timedOut);
    EXPECT_THAT(alone->status(), timedOut);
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

} // namespace
} // namespace shardroute::runtime
