// The ways to make the ranks of a run. Each file here adds one, and CMake picks the files.
#pragma once

#include "Options.h"

#include <functional>

namespace shardroute::tool {

struct Launch {
  const Options &options;
  /// The ranks to make if no launcher has made them.
  int ranks;
  std::function<Status(World &)> job;
};

struct Backend {
  std::string_view name;
  /// A rank is a process that a launcher has started, and not a thread.
  bool usesLauncher;
  /// Runs the job on each rank of this process, reports its failure, and gives the exit status.
  int (*launch)(const Launch &);
};

/// Adds a backend to those that `findBackend` knows. Returns true, to initialize a constant with.
bool registerBackend(const Backend &backend) noexcept;

/// The backend that the options name, in the variant that suits how this process was started.
Result<Backend> findBackend(const Options &options);

int launchOnThreads(const Launch &launch, Result<std::vector<World>> worlds);

/// Prints the message if the status is a failure, and gives the exit status.
int report(const Status &status);

} // namespace shardroute::tool
