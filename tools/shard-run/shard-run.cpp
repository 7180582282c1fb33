// Compiles a program and runs it on .npy files.

#include "About.h"
#include "Backends/Backend.h"
#include "EmitObject.h"
#include "Job.h"
#include "OutOfMemory.h"
#include "Recipe.h"
#include "Tools.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/ProgramText.h"
#include "shardroute/JIT/Source.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <iostream>

namespace shardroute::tool {
namespace {

Result<Program> readProgram(const Options &options) {
  SHARDROUTE_TRY_VALUE(text, readProgramFile(options.program));
  return Program::parse(text, options.program, options.entry);
}

/// The fewest ranks that fit the program's mesh.
int fewestRanks(const Result<Program> &program) {
  int ranks = 1;
  for (int64_t size : program.ok() ? program->impl().mesh : Shape())
    ranks *= static_cast<int>(std::max<int64_t>(size, 1));
  return ranks;
}

/// Compiles the object that `given` names again, from its recipe.
Status renewObject(const Options &given, const std::vector<std::string> &words) {
  for (const std::string &word : words)
    if (word.starts_with("--") && !word.starts_with("--emit-object") && word != "--explain")
      return invalidArgument("got ", word, ", but the object ", given.program,
                             " has its own flags, and takes only --emit-object and --explain");
  if (given.emitObject.empty())
    return invalidArgument("got the object ", given.program,
                           ", which cannot run here; --emit-object NEW.o compiles it again");
  SHARDROUTE_TRY_VALUE(recipe, Recipe::ofObject(given.program));
  std::vector<char *> arguments;
  std::ranges::transform(recipe.words, std::back_inserter(arguments),
                         [](std::string &word) { return word.data(); });
  Result<Options> options = parseOptions(arguments);
  SHARDROUTE_TRY(withContext(given.program, options.status()));
  options->emitObject = given.emitObject;
  options->explain = given.explain;
  const Result<Program> program = Program::parse(recipe.program, options->program, options->entry);
  SHARDROUTE_TRY(program.status());
  return emitObject(*options, recipe.words, *program,
                    options->ranks.value_or(fewestRanks(program)));
}

void prepareProcess() {
  exitWhenOutOfMemory("shard-run");
  // A reader that has gone away, or a file past its size limit, is a failed write, which is
  // reported and cleaned up after.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Each thread rank has each input open.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int run(const Options &options, const std::vector<std::string> &words) {
  if (options.help || options.version) {
    std::cout << (options.help ? helpText() : versionText("shard-run"));
    return 0;
  }
  prepareProcess();
  if (options.program.ends_with(".o"))
    return report(renewObject(options, words));
  // A failure here may be one rank's alone, so the job reports it once the ranks have met.
  Result<Program> program = readProgram(options);
  int ranks = options.ranks.value_or(fewestRanks(program));
  if (!options.emitObject.empty())
    return report(program.ok() ? emitObject(options, words, *program, ranks) : program.status());
  Result<Backend> backend = findBackend(options);
  if (!backend.ok())
    return report(backend.status());
  return backend->launch(
      {options, ranks, [&](World &world) { return runJob(world, options, program); }});
}

} // namespace
} // namespace shardroute::tool

int shardroute::tool::runMain(int argc, char **argv) try {
  Result<Options> options = parseOptions({argv + 1, argv + argc});
  return options.ok() ? run(*options, {argv + 1, argv + argc}) : report(options.status());
} catch (const std::exception &error) {
  std::cerr << "shard-run: " << error.what() << "\n";
  return 1;
}
