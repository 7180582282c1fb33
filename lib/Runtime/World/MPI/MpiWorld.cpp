// The ranks first meet in a world that shares no memory. MPI's own collectives could neither time
// out nor name a rank that is missing.

#include "shardroute/MPI.h"

#include "Comm/MPI/MpiCommunicator.h"
#include "Comm/MPI/Polling.h"
#include "shardroute/Runtime/Comm/Startup.h"
#include "shardroute/Runtime/World/Rank.h"

#include <cstring>

namespace shardroute {
namespace runtime {
namespace {

constexpr const char *step = "making the world";

/// Collective. Any message on `comm` could be taken for one of the caller's, so this cannot tell
/// who is missing.
Result<MPI_Comm> duplicate(MPI_Comm comm, std::chrono::milliseconds timeout) {
  // The request cannot be cancelled, so after a failure MPI keeps the place for its result.
  auto *place = new MPI_Comm(MPI_COMM_NULL);
  MPI_Request request = MPI_REQUEST_NULL;
  SHARDROUTE_TRY(checked(MPI_Comm_idup(comm, place, &request), "MPI_Comm_idup"));
  Patience patience(timeout);
  for (int done = 0;;) {
    SHARDROUTE_TRY(checked(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test"));
    if (done)
      break;
    SHARDROUTE_TRY(patience.pause("all ranks to join"));
  }
  const std::unique_ptr<MPI_Comm> copy(place);
  MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN);
  return *copy;
}

/// Collective.
Result<World> connect(MPI_Comm comm, SharedWindows windows, std::chrono::milliseconds timeout) {
  Result<MPI_Comm> own = duplicate(comm, startupTimeout({.timeout = timeout}));
  SHARDROUTE_TRY(withContext(step, own.status()));
  return Rank::makeWorld(makeCpuDevice(), makeMpiCommunicator(*own, std::move(windows), timeout));
}

/// Collective. Not being able to share is no error, and gives null on all ranks.
Result<SharedWindows> openWindows(Rank &rank, bool wanted) {
  SHARDROUTE_TRY_VALUE(names, rank.allGather(step, nodeName()));
  const auto mates = static_cast<int>(std::ranges::count(names, names[rank.rank()]));
  Windows windows{.own = wanted ? Arena::create(mates) : nullptr, .nodes = Nodes(names)};
  ArenaTicket ticket = windows.own ? windows.own->ticket() : ArenaTicket();
  const std::string_view mine(reinterpret_cast<const char *>(&ticket),
                              windows.own ? sizeof(ticket) : 0);
  SHARDROUTE_TRY_VALUE(tickets, rank.allGather(step, mine));
  if (std::ranges::any_of(tickets, &std::string::empty))
    return SharedWindows();

  windows.peers.resize(rank.size());
  bool mapped = true;
  for (int peer = 0; peer < rank.size() && mapped; ++peer) {
    if (peer == rank.rank() || !windows.nodes.areTogether(peer, rank.rank()))
      continue;
    std::memcpy(&ticket, tickets[peer].data(), sizeof(ticket));
    windows.peers[peer] = ArenaMapping::open(ticket);
    mapped = windows.peers[peer].has_value();
  }
  SHARDROUTE_TRY_VALUE(all, rank.tradeWords(step, std::vector<int64_t>(rank.size(), mapped)));
  return std::ranges::count(all, 0) == 0 ? std::make_shared<const Windows>(std::move(windows))
                                         : nullptr;
}

} // namespace
} // namespace runtime

Result<World> makeMpiWorld(MPI_Comm comm, const WorldOptions &options) {
  using namespace runtime;
  int initialized = 0, finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (!initialized || finalized)
    return invalidArgument("an MPI world needs MPI to be running, but it is ",
                           finalized ? "finalized" : "not initialized");
  if (comm == MPI_COMM_NULL)
    return invalidArgument("an MPI world needs a communicator, but got MPI_COMM_NULL");

  // A rank with bad options comes along, so as to tell its peers.
  const Status valid = verifyWorld(1, options);
  SHARDROUTE_TRY_VALUE(
      meeting, connect(comm, nullptr, startupTimeout(valid.ok() ? options : WorldOptions())));
  Rank &rank = *meeting.impl();
  SHARDROUTE_TRY(rank.agree(step, verifyWorld(rank.size(), options)));
  SHARDROUTE_TRY_VALUE(windows, openWindows(rank, options.shareMemory));
  return connect(comm, std::move(windows), options.timeout);
}

} // namespace shardroute
