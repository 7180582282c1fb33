// The ways to make the ranks of a run. CMake picks the real launcher or one that says what is
// missing.
#pragma once

#include "Options.h"

#include <functional>

namespace shardroute::tool {

struct Launch {
  const Options &options;
  /// The ranks to make if neither `--ranks` nor a launcher says.
  int defaultRanks;
  std::function<Status(World &)> job;
};

/// These run the job on each rank of this process, report its failure, and give the exit status.
int launchOnThreads(const Launch &launch);
int launchOnMpi(const Launch &launch);

/// The number of processes that mpirun has started, or 0 without it.
int launchedProcesses();

/// Prints the message if the status is a failure, and gives the exit status.
int report(const Status &status);

} // namespace shardroute::tool
