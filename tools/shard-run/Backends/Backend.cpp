#include "Backends/Backend.h"

#include "shardroute/Core/Errors.h"

#include <cstdlib>
#include <iostream>
#include <set>

namespace shardroute::tool {
namespace {

std::vector<Backend> &backends() {
  static std::vector<Backend> registered;
  return registered;
}

/// The number of processes that mpirun has started, or 0 without it.
long launchedProcesses() {
  for (const char *variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const char *value = std::getenv(variable))
      return std::strtol(value, nullptr, 10);
  return 0;
}

int launch(const Launch &launch) {
  return launchOnThreads(launch, makeThreadWorlds(launch.ranks, launch.options.world));
}

const bool registered = registerBackend({"threads", false, launch});

} // namespace

bool registerBackend(const Backend &backend) noexcept {
  backends().push_back(backend);
  return true;
}

Result<Backend> findBackend(const Options &options) {
  const long processes = launchedProcesses();
  const std::string name = options.backend.empty() ? "threads" : options.backend;
  std::optional<Backend> found;
  std::set<std::string_view> names;
  for (const Backend &backend : backends()) {
    names.insert(backend.name);
    if (backend.name == name && (!found || backend.usesLauncher == (processes > 0)))
      found = backend;
  }
  if (!found) {
    std::string choices;
    for (std::string_view known : names)
      choices += concat(choices.empty() ? "" : ", ", known);
    return Status(StatusCode::Unavailable,
                  concat("got the backend '", name, "', but this build has only ", choices));
  }
  if (processes > 1 && !found->usesLauncher)
    return invalidArgument("a launcher has started ", processes,
                           " processes, but with the backend ", name,
                           " each would run all ranks by itself; pass --backend mpi");
  return *found;
}

int launchOnThreads(const Launch &launch, Result<std::vector<World>> worlds) {
  return report(worlds.ok() ? runOnThreads(std::exchange(*worlds, {}), launch.job)
                            : worlds.status());
}

int report(const Status &status) {
  if (!status.ok())
    std::cerr << "shard-run: " + status.message() + "\n";
  return status.ok() ? 0 : 1;
}

} // namespace shardroute::tool
