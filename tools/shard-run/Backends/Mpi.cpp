#include "Backends/Mpi.h"

#include "Backends/Watchdog.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Startup.h"
#include "shardroute/Runtime/World/Rank.h"

namespace shardroute::tool {
namespace {

Status verifyRanks(const Options &options, const World &world) {
  if (options.ranks.value_or(world.size()) != world.size())
    return invalidArgument("--ranks is ", *options.ranks, ", but MPI has started ", world.size(),
                           "; give the number to mpirun -n");
  return {};
}

Status runRank(const Launch &launch, MakeMpiWorld makeWorld) {
  SHARDROUTE_TRY_VALUE(world, makeWorld(MPI_COMM_WORLD, launch.options.world));
  SHARDROUTE_TRY(world.impl()->agree("start", verifyRanks(launch.options, world)));
  try {
    return launch.job(world);
  } catch (const std::bad_alloc &) {
    return aborted("ran out of memory");
  }
}

int launch(const Launch &launch) { return launchUnderMpi(launch, makeMpiWorld); }

const bool registered = registerBackend({"mpi", true, launch});

} // namespace

int launchUnderMpi(const Launch &launch, MakeMpiWorld makeWorld) {
  int rank = 0, threading = 0;
  const std::chrono::milliseconds timeout = runtime::startupTimeout(launch.options.world);
  {
    const std::jthread watchdog = watchOver("MPI_Init", timeout);
    // The watchdog, CUDA and NCCL have threads of their own, which never call MPI.
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Status status = runRank(launch, makeWorld);
  // Peers may not know, and finalizing would wait for them.
  if (status.code() == StatusCode::Aborted)
    MPI_Abort(MPI_COMM_WORLD, report(withContext(concat("rank ", rank), status)));
  // All ranks have the same status, and a thousand copies of it help nobody.
  int exitStatus = rank == 0 ? report(status) : !status.ok();
  const std::jthread watchdog = watchOver("MPI_Finalize", timeout);
  MPI_Finalize();
  return exitStatus;
}

} // namespace shardroute::tool
