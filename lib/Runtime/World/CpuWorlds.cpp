// The worlds of threads and of processes.

#include "Comm/Agreement.h"
#include "Comm/Processes/ProcessCommunicator.h"
#include "Comm/Threads/ThreadCommunicator.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Processes.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute {

using namespace runtime;

Result<std::vector<World>> makeThreadWorlds(int ranks, const WorldOptions &options) {
  SHARDROUTE_TRY(verifyWorld(ranks, options));
  // Every rank keeps tables with an entry for each peer, so memory grows with the square.
  constexpr int maxThreadRanks = 4096;
  if (ranks > maxThreadRanks)
    return invalidArgument("one process holds at most ", maxThreadRanks, " ranks, but got ", ranks);

  std::vector<World> worlds;
  for (auto &communicator : makeThreadCommunicators(ranks, options.timeout)) {
    SHARDROUTE_TRY_VALUE(world, Rank::makeWorld(makeCpuDevice(), std::move(communicator)));
    worlds.push_back(std::move(world));
  }
  return worlds;
}

Result<World> runtime::makeProcessWorld(std::shared_ptr<Transport> transport,
                                        const WorldOptions &options) {
  if (!transport)
    return invalidArgument("a world of processes needs a transport, but got null");
  SHARDROUTE_TRY(Founders::on(*transport).agree(verifyWorld(transport->size(), options)));
  SHARDROUTE_TRY_VALUE(communicator, makeProcessCommunicator(std::move(transport), options));
  return Rank::makeWorld(makeCpuDevice(), std::move(communicator));
}

} // namespace shardroute
