// What only worlds of processes do: choosing a way for each pair, and outliving one another.

#include "Runtime/Comm/ThreadTransport.h"
#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Errors.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <latch>
#include <optional>

namespace shardroute::runtime {
namespace {

using namespace std::chrono_literals;

Status noMessages() { return {StatusCode::Unavailable, "the group has no CPU backend"}; }

/// Sends `bytes` bytes to each rank, from memory that peers can read in place or not.
Status exchangeAndCheck(World &world, int64_t bytes, bool fromArena, const char *name = "test") {
  auto byteOf = [](int from, int to, int64_t i) {
    return static_cast<std::byte>(from * 16 + to + i % 251);
  };
  Rank &rank = *world.impl();
  const int64_t total = bytes * world.size();
  Buffer from = valueOf(fromArena ? allocateReadable(rank.communicator(), rank.device(), total)
                                  : rank.device().allocate(total));
  std::vector<std::byte> to(total), expected(total);
  std::vector<Block> blocks(world.size());
  for (int peer = 0; peer < world.size(); ++peer) {
    blocks[peer] = {peer * bytes, bytes};
    for (int64_t i = 0; i < bytes; ++i) {
      from.get()[peer * bytes + i] = byteOf(world.rank(), peer, i);
      expected[peer * bytes + i] = byteOf(peer, world.rank(), i);
    }
  }
  rank.communicator().exchange({name, from.get(), blocks, to.data(), blocks});
  std::fill_n(from.get(), total, std::byte{});
  EXPECT_TRUE(!rank.health().ok() || to == expected) << bytes << " bytes";
  return rank.health();
}

TEST(Processes, MoveBlocksAroundEveryThreshold) {
  for (bool allShare : {true, false}) {
    onTransports(3, [=](const std::shared_ptr<Transport> &transport) {
      World world =
          valueOf(makeProcessWorld(transport, {.shareMemory = allShare || transport->rank() != 1}));
      EXPECT_EQ(world.impl()->communicator().sharing(),
                allShare ? Sharing::Allocated : Sharing::None);
      for (int round = 0; int64_t threshold : {64, 4 << 10, 8 << 10, 64 << 10, 256 << 10})
        for (int64_t bytes : {threshold - 1, threshold, threshold + 1, threshold})
          EXPECT_THAT(exchangeAndCheck(world, bytes, (++round + world.rank()) % 2), isOk());
    });
  }
}

TEST(Processes, NeedMessagesOnlyIfSomePairSharesNoMemory) {
  auto body = [](const std::shared_ptr<Transport> &transport) {
    EXPECT_THAT(valueOf(makeProcessWorld(transport, {})).wait(), isOk());
    EXPECT_THAT(makeProcessWorld(transport, {.shareMemory = transport->rank() != 2}).status(),
                failsWith(StatusCode::Unavailable, "need messages: the group has no CPU backend"));
  };
  onTransports(3, body, noMessages());
}

TEST(Processes, AllHearOfOneRanksBadOptions) {
  onTransports(2, [](const std::shared_ptr<Transport> &transport) {
    EXPECT_THAT(makeProcessWorld(transport, {transport->rank() ? 0s : 1s}).status(),
                failsWith(StatusCode::InvalidArgument, "rank 1: the time-out must be"));
  });
}

TEST(Processes, BothRanksOfAPairTellHowTheyDiffer) {
  for (bool shares : {true, false}) {
    onTransports(2, [=](const std::shared_ptr<Transport> &transport) {
      World world = valueOf(makeProcessWorld(transport, {.shareMemory = shares}));
      const bool isFirst = world.rank() == 0;
      EXPECT_EQ(exchangeAndCheck(world, 8, false, isFirst ? "ours" : "theirs").message(),
                isFirst ? "ours: rank 0 is in ours, but rank 1 is in theirs"
                        : "theirs: rank 1 is in theirs, but rank 0 is in ours");
      world = valueOf(makeProcessWorld(transport, {.shareMemory = shares}));
      EXPECT_THAT(exchangeAndCheck(world, isFirst ? 9000 : 90000, false),
                  failsWith(StatusCode::Aborted, isFirst ? "sent 90000 bytes" : "sent 9000 bytes"));
    });
  }
}

// The time-outs of the tests that follow are far longer than ctest's.

TEST(Processes, ANeighbourThatGivesUpOrLeavesEndsTheWaitDespiteAStalledOne) {
  for (bool leaves : {false, true}) {
    std::latch failed(1);
    onTransports(3, [&](const std::shared_ptr<Transport> &transport) {
      std::optional world = valueOf(makeProcessWorld(transport, {1h}));
      if (transport->rank() == 0) {
        EXPECT_EQ(world->wait().message(),
                  leaves ? "wait: rank 2 has left the world" : "wait: rank 2 gave up: no memory");
        failed.count_down();
      } else if (transport->rank() == 2 && leaves) {
        world.reset();
      } else if (transport->rank() == 2) {
        world->impl()->communicator().abort(aborted("no memory"));
      }
      failed.wait();
    });
  }
}

/// Introduces a process, which is rank 0, to the child that it is about to fork.
class ForkTransport final : public Transport {
public:
  ForkTransport()
      : board(static_cast<Board *>(mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
    pthread_barrierattr_t betweenProcesses;
    pthread_barrierattr_init(&betweenProcesses);
    pthread_barrierattr_setpshared(&betweenProcesses, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->barrier, &betweenProcesses, 2);
  }
  ForkTransport(const ForkTransport &) = delete;
  ForkTransport &operator=(const ForkTransport &) = delete;
  ~ForkTransport() override { munmap(board, sizeof(Board)); }

  int rank() const override { return getpid() == parent ? 0 : 1; }
  int size() const override { return 2; }

  Result<std::vector<std::string>> allGather(std::string_view message) override {
    Note &mine = board->notes[rank()];
    mine.length = message.copy(mine.text.data(), mine.text.size());
    pthread_barrier_wait(&board->barrier);
    std::vector<std::string> all(2);
    for (int peer : {0, 1})
      all[peer].assign(board->notes[peer].text.data(), board->notes[peer].length);
    pthread_barrier_wait(&board->barrier);
    return all;
  }

  Status carriesMessages() const override { return noMessages(); }
  Status start(std::span<const Message>, std::span<const Message>) override { return noMessages(); }
  Status finish(std::chrono::milliseconds) override { return noMessages(); }

private:
  struct Note {
    size_t length;
    std::array<char, 1024> text;
  };
  struct Board {
    pthread_barrier_t barrier;
    std::array<Note, 2> notes;
  };

  Board *board;
  pid_t parent = getpid();
};

/// Runs `body` in a child, which exits with 0 if its expectations hold.
pid_t forkTo(const std::function<void()> &body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(testing::Test::HasFailure());
  }
  return child;
}

int reap(pid_t child) {
  int outcome = -1;
  EXPECT_EQ(waitpid(child, &outcome, 0), child);
  return outcome;
}

TEST(Processes, AKilledNeighbourEndsTheWaitWhetherOrNotItHasBeenReaped) {
  for (bool reapsFirst : {false, true}) {
    auto transport = std::make_shared<ForkTransport>();
    const pid_t child = forkTo([&] {
      World world = valueOf(makeProcessWorld(transport, {1h}));
      static_cast<void>(exchangeAndCheck(world, 100'000, false));
      raise(SIGKILL);
    });
    World world = valueOf(makeProcessWorld(transport, {1h}));
    EXPECT_THAT(exchangeAndCheck(world, 100'000, false), isOk());
    if (reapsFirst)
      reap(child);
    EXPECT_EQ(world.wait().message(), "wait: the process of rank 1 has ended");
    if (!reapsFirst)
      reap(child);
  }
}

TEST(Processes, AForkedWorkerNeitherUsesNorHarmsItsParentsWorld) {
  auto transport = std::make_shared<ForkTransport>();
  auto runRank = [&] {
    std::optional world = valueOf(makeProcessWorld(transport, {1h}));
    auto memory = std::static_pointer_cast<int>(valueOf(world->allocate(sizeof(int))));
    *memory = 7;
    auto work = [&] {
      EXPECT_THAT(world->allocate(8).status(), failsWith(StatusCode::OutOfMemory, "is a fork"));
      EXPECT_THAT(world->wait(), failsWith(StatusCode::Aborted, "is a fork of rank"));
      memory.reset();
      world.reset();
    };
    EXPECT_EQ(reap(forkTo(work)), 0);
    EXPECT_EQ(reap(forkTo([&] { world.reset(); })), 0);
    EXPECT_EQ(*memory, 7);
    // Rank 1 is late, so that rank 0 has time to look at its standing.
    usleep(world->rank() * 30'000);
    EXPECT_THAT(exchangeAndCheck(*world, 100'000, true), isOk());
  };
  const pid_t child = forkTo(runRank);
  runRank();
  EXPECT_EQ(reap(child), 0);
}

} // namespace
} // namespace shardroute::runtime
