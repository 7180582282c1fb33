#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <limits>
#include <thread>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;

/// A rank of a backend that shares, whose memory is therefore the host's.
struct Sharer {
  explicit Sharer(Rank &rank) : rank(rank), among(rank.communicator()), all(rank.size()) {}

  Buffer filled(int64_t bytes, int value) const {
    Buffer buffer = valueOf(allocateReadable(among, rank.device(), bytes));
    std::fill_n(buffer.get(), bytes, static_cast<std::byte>(value));
    return buffer;
  }

  Rank &rank;
  Communicator &among;
  std::vector<Exposure> all;
};

void onSharers(int ranks, const std::function<void(Sharer &)> &body,
               const WorldOptions &options = {}) {
  auto runRank = [&](Rank &rank) {
    if (rank.communicator().sharing() == Sharing::None)
      GTEST_SKIP() << "these ranks cannot read each other's memory";
    Sharer self(rank);
    body(self);
  };
  onRanks(ranks, runRank, options);
}

bool holds(const std::byte *data, int64_t bytes, int value) {
  return data && std::count(data, data + bytes, static_cast<std::byte>(value)) == bytes;
}

TEST(Sharing, PeersReadBothBuffersInPlace) {
  for (int ranks : {1, 2, 3, 5}) {
    onSharers(ranks, [](Sharer &self) {
      const int me = self.rank.rank();
      for (int round = 0; round < 4; ++round) {
        auto bytes = [=](int rank) { return (int64_t{1} << 7 * round) + rank; };
        Buffer first = self.filled(bytes(me), round + me), second = self.filled(9, 100 + me);
        const Exposure mine = {first.get(), second.get() + 8};
        self.among.expose("test", mine, self.all);
        EXPECT_EQ(self.all[me], mine);
        for (int peer = 0; peer < self.rank.size(); ++peer) {
          EXPECT_TRUE(holds(self.all[peer][0], bytes(peer), round + peer));
          EXPECT_TRUE(holds(self.all[peer][1], 1, 100 + peer));
        }
        self.among.conceal("test", 0);
      }
      EXPECT_THAT(self.rank.wait(), isOk());
    });
  }
}

TEST(Sharing, ABufferMayChangeAsSoonAsItIsConcealed) {
  onSharers(3, [](Sharer &self) {
    Buffer buffer = self.filled(4096, 0);
    for (int round = 0; round < 200; ++round) {
      std::fill_n(buffer.get(), 4096, static_cast<std::byte>(round));
      self.among.expose("test", {buffer.get()}, self.all);
      for (const Exposure &theirs : self.all)
        EXPECT_TRUE(holds(theirs[0], 4096, round));
      self.among.conceal("test", 0);
    }
  });
}

TEST(Sharing, NullAndUnsharedPointersArriveAsNull) {
  onSharers(2, [](Sharer &self) {
    const std::byte local{};
    self.among.expose("test", {nullptr, &local}, self.all);
    const Exposure &theirs = self.all[1 - self.rank.rank()];
    EXPECT_EQ(theirs[0], nullptr);
    EXPECT_EQ(theirs[1] != nullptr, self.among.sharing() == Sharing::Everything);
    EXPECT_EQ(self.all[self.rank.rank()][1], &local);
    self.among.conceal("test", 0);
  });
}

TEST(Sharing, KnowsWhichRangesPeersCanRead) {
  onWorlds(2, [](World &world) {
    Communicator &among = world.impl()->communicator();
    const bool some = among.sharing() != Sharing::None,
               all = among.sharing() == Sharing::Everything;
    std::shared_ptr<void> memory = valueOf(world.allocate(100));
    EXPECT_EQ(among.isShared(memory.get(), 100), some);
    EXPECT_EQ(among.isShared(nullptr, 0), some);
    EXPECT_EQ(among.isShared(&world, 1), all);
    EXPECT_EQ(among.isShared(memory.get(), std::numeric_limits<int64_t>::max()), all);
    EXPECT_EQ(among.allocateShared(8).ok(), some && !all);
  });
}

TEST(Sharing, CountsAsOneCollectiveWithTheBytesRead) {
  onSharers(3, [](Sharer &self) {
    self.among.expose("test", {}, self.all);
    self.among.conceal("test", 70);
    EXPECT_EQ(self.among.traffic().collectives, 1);
    EXPECT_EQ(self.among.traffic().bytesSent, 70);
  });
}

TEST(Sharing, ARankThatNeverExposesTimesOut) {
  auto body = [](Sharer &self) {
    if (self.rank.rank() == 1)
      return;
    Buffer buffer = self.filled(8, 0);
    self.all[1] = {buffer.get(), buffer.get()};
    self.among.expose("test", {buffer.get()}, self.all);
    EXPECT_EQ(self.all[1], Exposure{});
    self.among.conceal("test", 0);
    EXPECT_THAT(
        self.among.status(),
        failsWith(StatusCode::Aborted, "test: timed out after 200 ms of waiting for rank 1"));
  };
  onSharers(2, body, {200ms});
}

TEST(Sharing, AReaderThatIsTooSlowFailsBothRanks) {
  auto body = [](Sharer &self) {
    Buffer buffer = self.filled(8, 7);
    self.among.expose("test", {buffer.get()}, self.all);
    if (self.rank.rank() == 1 && self.among.status().ok()) {
      std::this_thread::sleep_for(1s);
      // A process may find zeros, if its peer has freed the buffer, but it does not crash.
      EXPECT_TRUE(holds(self.all[0][0], 8, 7) || self.among.sharing() == Sharing::Allocated);
    }
    self.among.conceal("test", 0);
    EXPECT_EQ(self.among.status().code(), StatusCode::Aborted);
  };
  onSharers(2, body, {300ms});
}

TEST(Sharing, RanksOutOfStepAllFail) {
  using Action = std::function<void(Sharer &)>;
  auto expose = [](const char *name) -> Action {
    return [=](Sharer &self) { self.among.expose(name, {}, self.all); };
  };
  auto conceal = [](const char *name) -> Action {
    return [=](Sharer &self) { self.among.conceal(name, 0); };
  };
  // With the name and the size of the others' messages.
  Action exchange = [](Sharer &self) {
    std::array<std::byte, 48> data{};
    std::vector<Block> sends(2, {0, 16}), receives = {{16, 16}, {32, 16}};
    self.among.exchange({"test", data.data(), sends, data.data(), receives});
  };
  struct Case {
    bool exposed;
    std::array<Action, 2> actions;
  };
  for (const Case &given :
       {Case{false, {expose("test"), exchange}}, Case{false, {expose("test"), expose("other")}},
        Case{true, {conceal("test"), exchange}}, Case{true, {conceal("test"), expose("test")}},
        Case{true, {conceal("test"), conceal("other")}}}) {
    auto body = [&](Sharer &self) {
      if (given.exposed)
        expose("test")(self);
      given.actions[self.rank.rank()](self);
      EXPECT_EQ(self.among.status().code(), StatusCode::Aborted);
    };
    onSharers(2, body, {200ms});
  }
}

TEST(Allocate, GivesAlignedDeviceMemoryWithoutThePeers) {
  onWorlds(2, [](World &world) {
    if (world.rank() == 1)
      return;
    Device &device = world.impl()->device();
    for (int64_t bytes : {0, 1, 5000, 3 << 20}) {
      std::shared_ptr<void> memory = valueOf(world.allocate(bytes));
      EXPECT_NE(memory, nullptr);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % bufferAlignment, 0);
      std::vector<uint8_t> written = randomValues<uint8_t>(bytes, 0, 255), read(bytes);
      EXPECT_THAT(device.upload(memory.get(), written.data(), bytes), isOk());
      EXPECT_THAT(device.download(read.data(), memory.get(), bytes), isOk());
      EXPECT_EQ(read, written);
    }
  });
}

TEST(Allocate, BadSizesLeaveTheWorldUsable) {
  onWorlds(2, [](World &world) {
    EXPECT_THAT(world.allocate(-3).status(),
                failsWith(StatusCode::InvalidArgument, "at least 0 bytes, but got -3"));
    // Sanitizers end a process that asks malloc for this much.
    if (world.impl()->communicator().sharing() == Sharing::Allocated) {
      for (int64_t bytes : {int64_t{1} << 50, std::numeric_limits<int64_t>::max()})
        EXPECT_THAT(
            world.allocate(bytes).status(),
            failsWith(StatusCode::OutOfMemory, concat("cannot allocate ", bytes, " bytes")));
    }
    EXPECT_THAT(world.wait(), isOk());
  });
}

TEST(Allocate, MemoryOutlivesItsWorldAndAnyThreadMayDropIt) {
  std::shared_ptr<void> memory;
  bool onHost = false;
  onWorlds(2, [&](World &world) {
    if (world.rank() == 1)
      return;
    memory = valueOf(world.allocate(5000));
    onHost = world.device().device_type == kDLCPU;
    world.impl()->device().fill({5000, 1, 7}, memory.get());
  });
  if (onHost) {
    EXPECT_TRUE(holds(static_cast<std::byte *>(memory.get()), 5000, 7));
  }
  std::thread([&] { memory.reset(); }).join();
}

} // namespace
} // namespace shardroute::runtime
