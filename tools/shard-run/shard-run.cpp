// Compiles a program and runs it on .npy files.

#include "Backends.h"
#include "Job.h"
#include "shardroute/JIT/Source.h"
#include "shardroute/Runtime/Errors.h"

#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <array>
#include <iostream>

namespace shardroute::tool {

int report(const Status &status) {
  if (!status.ok())
    std::cerr << "shard-run: " + status.message() + "\n";
  return status.ok() ? 0 : 1;
}

int launchOnThreads(const Launch &launch) {
  Result<std::vector<World>> worlds =
      makeThreadWorlds(launch.options.ranks.value_or(launch.defaultRanks), launch.options.world);
  return report(worlds.ok() ? runOnThreads(std::move(*worlds), launch.job) : worlds.status());
}

namespace {

struct Backend {
  std::string_view name;
  int (*launch)(const Launch &);
};

constexpr std::array backends = {Backend{"threads", launchOnThreads}, Backend{"mpi", launchOnMpi}};

Result<Backend> findBackend(const Options &options) {
  if (options.backend.empty()) {
    if (int processes = launchedProcesses(); processes > 1)
      return invalidArgument("a launcher has started ", processes,
                             " processes, but each would run ",
                             "all ranks by itself; pass --backend mpi");
    return backends.front();
  }
  std::string names;
  for (const Backend &backend : backends) {
    if (backend.name == options.backend)
      return backend;
    names += concat(names.empty() ? "" : ", ", backend.name);
  }
  return invalidArgument("unknown backend '", options.backend, "'; choose from ", names);
}

Result<Program> readProgram(const Options &options) {
  auto buffer = llvm::MemoryBuffer::getFileOrSTDIN(options.program);
  if (!buffer)
    return invalidArgument(options.program, ": cannot open: ", buffer.getError().message());
  return Program::parse((*buffer)->getBuffer(), options.program, options.entry);
}

/// The fewest ranks that fit the program's mesh.
int fewestRanks(const Result<Program> &program) {
  int ranks = 1;
  for (int64_t size : program.ok() ? program->impl().mesh : Shape())
    ranks *= static_cast<int>(std::max<int64_t>(size, 1));
  return ranks;
}

int run(const Options &options) {
  if (options.help || options.version) {
    std::cout << (options.help ? helpText() : "shard-run " SHARDROUTE_VERSION "\n");
    return 0;
  }
  Result<Backend> backend = findBackend(options);
  if (!backend.ok())
    return report(backend.status());
  Result<Program> program = readProgram(options);
  return backend->launch({options, fewestRanks(program),
                          [&](World &world) { return runJob(world, options, program); }});
}

} // namespace

int launchedProcesses() {
  for (const char *variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"})
    if (const char *value = std::getenv(variable))
      return static_cast<int>(std::strtol(value, nullptr, 10));
  return 0;
}

} // namespace shardroute::tool

int main(int argc, char **argv) try {
  using namespace shardroute::tool;
  shardroute::Result<Options> options = parseOptions({argv + 1, argv + argc});
  return options.ok() ? run(*options) : report(options.status());
} catch (const std::exception &error) {
  std::cerr << "shard-run: " << error.what() << "\n";
  return 1;
}
