#include "Backends.h"
#include "shardroute/MPI.h"
#include "shardroute/Runtime/Errors.h"

namespace shardroute::tool {
namespace {

Status runRank(const Launch &launch) {
  SHARDROUTE_TRY_VALUE(world, makeMpiWorld(MPI_COMM_WORLD, launch.options.world));
  if (launch.options.ranks.value_or(world.size()) != world.size())
    return invalidArgument("--ranks is ", *launch.options.ranks, ", but MPI has started ",
                           world.size(), "; give the number to mpirun -n");
  try {
    return launch.job(world);
  } catch (const std::bad_alloc &) {
    return aborted("rank ", world.rank(), " ran out of memory");
  }
}

} // namespace

int launchOnMpi(const Launch &launch) {
  int rank = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  Status status = runRank(launch);
  // Peers may not know, and finalizing would wait for them.
  if (status.code() == StatusCode::Aborted)
    MPI_Abort(MPI_COMM_WORLD, report(withContext(concat("rank ", rank), status)));
  // All ranks have the same status, and a thousand copies of it help nobody.
  int exitStatus = rank == 0 ? report(status) : !status.ok();
  MPI_Finalize();
  return exitStatus;
}

} // namespace shardroute::tool
