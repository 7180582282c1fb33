// Worlds of processes, with a thread in the place of each. The one argument says which ranks share
// memory: `all`, `none`, or `some`, which are all but rank 1.

#include "Runtime/Comm/ThreadTransport.h"
#include "Runtime/Conformance/Backend.h"

#include <algorithm>
#include <cstdio>
#include <latch>
#include <string_view>

namespace shardroute::runtime {
namespace {

std::string_view sharers = "all";

} // namespace

void onWorlds(int ranks, const std::function<void(World &)> &body, const WorldOptions &options) {
  // No world is dropped early, so that a rank that returns looks stalled.
  std::latch returned(ranks);
  onTransports(ranks, [&](const std::shared_ptr<Transport> &transport) {
    WorldOptions own = options;
    own.shareMemory &= sharers == "all" || (sharers == "some" && transport->rank() != 1);
    // A rank may learn of a stranger's abort only by its time-out.
    own.timeout = std::min<std::chrono::milliseconds>(own.timeout, std::chrono::seconds(30));
    World world = valueOf(makeProcessWorld(transport, own));
    body(world);
    returned.arrive_and_wait();
  });
}

void onDevices(const std::function<void(Device &)> &body) {
  onRanks(1, [&](Rank &rank) { body(rank.device()); });
}

} // namespace shardroute::runtime

int main(int argc, char **argv) {
  using shardroute::runtime::sharers;
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1)
    sharers = argv[1];
  if (sharers != "all" && sharers != "some" && sharers != "none") {
    std::fprintf(stderr, "expected all, some or none, but got %s\n", argv[1]);
    return 2;
  }
  return RUN_ALL_TESTS();
}
