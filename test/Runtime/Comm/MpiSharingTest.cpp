// How MPI processes share memory, and when they do not.

#include "Runtime/Conformance/Backend.h"
#include "shardroute/MPI.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

namespace shardroute::runtime {
namespace {

int processNumber() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

/// The memory that this process's arenas take.
int64_t arenaBytesInUse() {
  int64_t bytes = 0;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    struct stat file{};
    if (std::filesystem::read_symlink(entry, gone).native().starts_with("/memfd:shardroute") &&
        stat(entry.path().c_str(), &file) == 0)
      bytes += file.st_blocks * 512;
  }
  return bytes;
}

void expectNoSharing(World &world) {
  Communicator &among = world.impl()->communicator();
  EXPECT_EQ(among.sharing(), Sharing::None);
  EXPECT_EQ(arenaBytesInUse(), 0);
  std::shared_ptr<void> memory = valueOf(world.allocate(8));
  EXPECT_FALSE(among.isShared(memory.get(), 8));
  EXPECT_THAT(world.wait(), isOk());
}

TEST(MpiSharing, RanksOnOneNodeShareAndSoDoTheirGroups) {
  onRanks(5, [](Rank &rank) {
    EXPECT_EQ(rank.communicator().sharing(), Sharing::Allocated);
    EXPECT_EQ(rank.communicator().group({4, 3, 2, 1, 0}).sharing(), Sharing::Allocated);
  });
}

TEST(MpiSharing, OneRankCanTurnItOffForAll) {
  onWorlds(3, expectNoSharing, {.shareMemory = processNumber() != 1});
}

TEST(MpiSharing, ALimitOnOneRankTurnsItOffForAll) {
  // With room for one more descriptor, a rank makes its own arena but cannot open a peer's.
  const int nextDescriptor = open("/dev/null", O_RDONLY);
  close(nextDescriptor);
  constexpr rlim_t gibibyte = rlim_t{1} << 30;
  for (auto [resource, value] : {std::pair<int, rlim_t>(RLIMIT_FSIZE, gibibyte / 4),
                                 {RLIMIT_AS, 4 * gibibyte},
                                 {RLIMIT_NOFILE, nextDescriptor + 1}}) {
    SCOPED_TRACE(resource);
    rlimit before{};
    getrlimit(resource, &before);
    rlimit lowered{processNumber() == 2 ? value : before.rlim_cur, before.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
    Result<World> world = makeMpiWorld(MPI_COMM_WORLD);
    setrlimit(resource, &before);
    ASSERT_THAT(world.status(), isOk());
    expectNoSharing(*world);
  }
}

TEST(MpiSharing, OnlyBlocksInUseTakeMemory) {
  onWorlds(2, [](World &world) {
    constexpr int64_t bytes = 5 << 20;
    const int64_t idle = arenaBytesInUse();
    EXPECT_LT(idle, bytes);
    std::shared_ptr<void> memory = valueOf(world.allocate(bytes));
    EXPECT_GE(arenaBytesInUse(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % (2 << 20), 0);
    memory.reset();
    EXPECT_EQ(arenaBytesInUse(), idle);
  });
}

TEST(MpiSharing, FreedNeighboursMakeRoomForALargerBlock) {
  onWorlds(1, [](World &world) {
    constexpr int64_t bytes = 1 << 16;
    auto first = valueOf(world.allocate(bytes)), second = valueOf(world.allocate(bytes)),
         third = valueOf(world.allocate(bytes));
    void *start = first.get();
    first.reset();
    second.reset();
    EXPECT_GT(valueOf(world.allocate(2 * bytes + 1)).get(), third.get());
    EXPECT_EQ(valueOf(world.allocate(2 * bytes)).get(), start);
  });
}

TEST(MpiSharing, NoBlockIsReusedOnceReadersHaveBeenGivenUpOn) {
  onWorlds(1, [](World &world) {
    std::shared_ptr<void> memory = valueOf(world.allocate(1 << 16));
    const void *start = memory.get();
    const int64_t held = arenaBytesInUse();
    world.impl()->communicator().abort({StatusCode::Aborted, "timed out"});
    memory.reset();
    EXPECT_LT(arenaBytesInUse(), held);
    EXPECT_NE(valueOf(world.allocate(1 << 16)).get(), start);
  });
}

TEST(MpiSharing, AForkedChildFreesNothingOfItsParent) {
  onWorlds(1, [](World &world) {
    auto memory = std::static_pointer_cast<int>(valueOf(world.allocate(sizeof(int))));
    *memory = 7;
    pid_t child = fork();
    if (child == 0) {
      memory.reset();
      _exit(0);
    }
    EXPECT_EQ(waitpid(child, nullptr, 0), child);
    EXPECT_EQ(*memory, 7);
  });
}

} // namespace
} // namespace shardroute::runtime
