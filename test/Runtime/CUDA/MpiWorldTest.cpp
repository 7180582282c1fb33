// A GPU for each MPI process.

#include "Runtime/Plan/Lookup.h"
#include "shardroute/CUDAOverMPI.h"

namespace shardroute::runtime {
namespace {

TEST(CudaOverMpi, RunsAPlan) {
  Result<World> world = makeCudaMpiWorld(MPI_COMM_WORLD, {.captureGraphs = true});
  if (world.status().code() == StatusCode::Unavailable)
    GTEST_SKIP() << world.status().message();
  ASSERT_THAT(world.status(), isOk());
  Plan plan = valueOf(Lookup::compile(*world).prepare());
  Lookup lookup(*world, 1);
  EXPECT_THAT(lookup.run(plan), isOk());
  ASSERT_THAT(world->wait(), isOk());
  lookup.expectResults();
}

// Started with all GPUs hidden.
TEST(CudaOverMpi, WithoutGpusEveryRankIsToldHowManyItsHostNeeds) {
  EXPECT_THAT(makeCudaMpiWorld(MPI_COMM_WORLD).status(),
              failsWith(StatusCode::Unavailable, "needs 2 GPUs, but found 0"));
}

} // namespace
} // namespace shardroute::runtime

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  int failed = RUN_ALL_TESTS();
  MPI_Finalize();
  return failed;
}
