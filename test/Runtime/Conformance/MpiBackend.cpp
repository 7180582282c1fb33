#include "Runtime/Conformance/Backend.h"
#include "shardroute/MPI.h"

namespace shardroute::runtime {
namespace {

int processNumber() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

} // namespace

void onWorlds(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  MPI_Comm members = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, processNumber() < ranks ? 0 : MPI_UNDEFINED, 0, &members);
  if (members == MPI_COMM_NULL)
    return;
  World world = valueOf(makeMpiWorld(members, options));
  ASSERT_EQ(world.size(), ranks) << "start the suite with five processes";
  body(world);
  MPI_Barrier(members);
  MPI_Comm_free(&members);
}

void onDevices(const std::function<void(Device &)> &body) {
  onRanks(1, [&](Rank &rank) { body(rank.device()); });
}

} // namespace shardroute::runtime

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  GTEST_FLAG_SET(brief, shardroute::runtime::processNumber() != 0);
  int failed = RUN_ALL_TESTS();
  MPI_Finalize();
  return failed;
}
