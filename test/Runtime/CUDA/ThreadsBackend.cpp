// A GPU for each thread.

#include "Runtime/Conformance/Backend.h"
#include "shardroute/CUDA.h"

#include <cstdio>

namespace shardroute::runtime {

void onWorlds(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  Result<std::vector<World>> worlds = makeCudaThreadWorlds(ranks, options);
  if (worlds.status().code() == StatusCode::Unavailable)
    GTEST_SKIP() << worlds.status().message();
  ASSERT_THAT(worlds.status(), isOk());
  onThreads(*worlds, body);
}

void onDevices(const std::function<void(Device &)> &body) {
  onRanks(1, [&](Rank &rank) { body(rank.device()); });
}

} // namespace shardroute::runtime

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  if (shardroute::Status one = shardroute::makeCudaThreadWorlds(1).status();
      one.code() == shardroute::StatusCode::Unavailable) {
    std::printf("SKIPPED: %s\n", one.message().c_str());
    return shardroute::runtime::skippedExitCode;
  }
  return RUN_ALL_TESTS();
}
