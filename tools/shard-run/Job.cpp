#include "Job.h"

#include "Check.h"
#include "CommsTrace.h"
#include "Reports.h"
#include "Signature.h"
#include "TensorFiles.h"
#include "shardroute/Core/Difference.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Pictures/Picture.h"
#include "shardroute/Runtime/Plan/Program.h"

#include <iomanip>
#include <iostream>

namespace shardroute::tool {
namespace {

using runtime::Trace;
using Clock = Trace::Clock;

template <typename Unit>
double elapsedSince(Clock::time_point start) {
  return std::chrono::duration<double, Unit>(Clock::now() - start).count();
}

/// Every step that can fail on one rank alone ends in `agree`, so that none is left waiting.
class Job {
public:
  Job(World &world, const Options &options, const Program &program)
      : world(world), rank(*world.impl()), options(options), program(program),
        source(program.impl()), signature(source, options.compile.gradients), files(rank) {}

  Status run() {
    SHARDROUTE_TRY(rank.agree("read", openInputs()));
    SHARDROUTE_TRY_VALUE(executable, compileProgram());
    SHARDROUTE_TRY(rank.agree("read", openCotangents(executable)));
    if (!options.commsTrace.empty()) {
      SHARDROUTE_TRY_VALUE(name, files.reserveOwnReport(options.commsTrace));
      commsTraceName = name;
    }
    SHARDROUTE_TRY(files.reserve(options.outputs, executable.results(),
                                 {options.stats, options.trace, options.picture}));
    SHARDROUTE_TRY(rank.agree("allocate", allocateTensors(executable)));
    for (size_t number = 0; number < inputFiles.size(); ++number)
      SHARDROUTE_TRY(inputFiles[number].load(rank, arguments[number]));

    SHARDROUTE_TRY_VALUE(plan, executable.prepare(invariants));
    restoreDonated();
    SHARDROUTE_TRY(options.picture.empty() ? call(plan, nullptr) : callAndDraw(executable, plan));
    if (options.timedCalls() > 0)
      SHARDROUTE_TRY(timeCalls(plan));
    if (options.check) {
      SHARDROUTE_TRY_VALUE(
          verdict, checkAgainstUnsharded(rank, program, options.compile, arguments, results));
      say(std::cout, verdict + "\n");
    }
    for (size_t number = 0; number < options.outputs.size(); ++number)
      SHARDROUTE_TRY(files.writeTensor(number, results[number]));
    bool printed = rank.rank() != 0 || std::cout.good();
    SHARDROUTE_TRY(rank.agree(
        "write", printed ? Status() : invalidArgument("cannot write to standard output")));
    return files.commit();
  }

private:
  void say(std::ostream &stream, const std::string &text) const {
    if (rank.rank() == 0)
      stream << text << std::flush;
  }

  Status openInputs() {
    SHARDROUTE_TRY(signature.verifyInputCount(options.inputs.size()));
    bool reportsOnly =
        options.outputs.empty() &&
        (options.check || options.explain || !options.picture.empty() || options.timedCalls() > 0);
    if (!reportsOnly)
      SHARDROUTE_TRY(signature.verifyOutputCount(options.outputs.size()));
    if (options.check && source.perRank)
      return invalidArgument("--check needs a function on whole tensors, but @", source.entry,
                             " is per-rank");
    for (size_t number = 0; number < source.arguments.size(); ++number) {
      SHARDROUTE_TRY_VALUE(file, InputFile::open(FilePattern(options.inputs[number]), rank,
                                                 source.mesh, source.arguments[number]));
      inputFiles.push_back(std::move(file));
    }
    return {};
  }

  /// Their shapes and placements follow from the results, so only now are they known.
  Status openCotangents(const Executable &executable) {
    for (size_t number = inputFiles.size(); number < options.inputs.size(); ++number) {
      const TensorInfo &info = executable.arguments()[number];
      auto open = [&]() -> Status {
        const jit::Parameter wanted{signature.inputTypes[number], info.wholeShape,
                                    executable.impl().argumentLayouts[number]->sharding()};
        const FilePattern pattern(options.inputs[number]);
        SHARDROUTE_TRY_VALUE(file, InputFile::open(pattern, rank, source.mesh, wanted));
        if (pattern.isPerRank() && info.present && file.shape().extents != info.shape)
          return invalidArgument(pattern.pathFor(rank.rank()), ": has shape ",
                                 listToString(file.shape().extents), ", but this rank holds ",
                                 listToString(info.shape), " of the result");
        inputFiles.push_back(std::move(file));
        return {};
      };
      SHARDROUTE_TRY(withContext(concat("the cotangent of result ", info.adjointOf), open()));
    }
    return {};
  }

  Result<Executable> compileProgram() {
    std::vector<ArgumentShape> shapes;
    std::string legend;
    for (const InputFile &file : inputFiles) {
      legend += concat("\nnote: argument ", shapes.size(), " is read from ", file.pattern().text());
      shapes.push_back(file.shape());
    }
    Clock::time_point start = Clock::now();
    CompileOptions compileOptions = options.compile;
    compileOptions.sharedTensors = true;
    Result<Executable> executable = compile(world, program, shapes, compileOptions);
    measured.compileMs = elapsedSince<std::milli>(start);
    if (!executable.ok())
      return Status(executable.status().code(), executable.status().message() + legend);
    say(std::cerr, executable->warnings());
    if (options.explain)
      say(std::cout, executable->explain());
    return executable;
  }

  Status allocateTensors(const Executable &executable) {
    const runtime::RankProgram &compiled = executable.impl();
    bool needsOriginals = options.check || options.timedCalls() > 0;
    for (size_t number = 0; number < compiled.arguments.size(); ++number) {
      auto allocate = [&] {
        return LocalTensor::allocate(rank, compiled.arguments[number], signature.inputTypes[number],
                                     compiled.argumentLayouts[number]);
      };
      SHARDROUTE_TRY_VALUE(original, allocate());
      arguments.push_back(original);
      SHARDROUTE_TRY_VALUE(given,
                           original.info().donated && needsOriginals ? allocate() : original);
      givenArguments.push_back(given);
    }
    for (size_t number = 0; number < compiled.results.size(); ++number) {
      const TensorInfo &info = compiled.results[number];
      const std::optional<Layout> &layout = compiled.resultLayouts[number];
      SHARDROUTE_TRY_VALUE(
          result, info.donor >= 0
                      ? givenArguments[info.donor].reinterpreted(info, layout)
                      : LocalTensor::allocate(rank, info, signature.outputTypes[number], layout));
      results.push_back(result);
    }
    for (LocalTensor &argument : givenArguments)
      (argument.info().invariant ? invariants : inputs).push_back(argument.view());
    for (LocalTensor &result : results)
      outputs.push_back(result.view());
    return {};
  }

  /// Each call sees the given inputs, not what an earlier call left in them.
  void restoreDonated() {
    for (size_t number = 0; number < arguments.size(); ++number)
      if (givenArguments[number].data() != arguments[number].data())
        rank.device().copy(runtime::CopyParams::contiguous(arguments[number].bytes()),
                           givenArguments[number].data(), arguments[number].data());
  }

  Status call(Plan &plan, runtime::ExchangeLog *log) {
    rank.communicator().logTo(log);
    {
      Trace::Span span(runSpanName);
      // A failure of `run` comes back from `wait`, on every rank.
      static_cast<void>(plan.run(inputs, outputs));
    }
    rank.communicator().logTo(nullptr);
    return world.wait();
  }

  /// For the call that is not timed, since finding out who reads whom takes time.
  Status callAndDraw(const Executable &executable, Plan &plan) {
    runtime::ExchangeLog log{.splitsReads = true};
    SHARDROUTE_TRY(call(plan, &log));
    runtime::Picture picture;
    if (rank.rank() == 0)
      drawPlacements(picture, rank, executable.impl().tensors());
    SHARDROUTE_TRY(drawTraffic(picture, rank, log));
    return files.writeReport(options.picture, toSvg(picture));
  }

  Status timeCalls(Plan &plan) {
    constexpr size_t mostEvents = 1 << 20;
    std::optional<Trace> trace;
    if (!options.trace.empty())
      trace.emplace(mostEvents);
    SHARDROUTE_TRY(rank.agree("time", Status()));
    Clock::time_point origin = Clock::now();
    // Those of the latest call.
    runtime::ExchangeLog exchanges;
    const bool logs = !options.stats.empty() || !options.commsTrace.empty();
    for (int done = 0; done < options.timedCalls(); ++done) {
      restoreDonated();
      exchanges.clear();
      SHARDROUTE_TRY(world.wait());
      Clock::time_point start = Clock::now();
      SHARDROUTE_TRY(call(plan, logs ? &exchanges : nullptr));
      measured.callUs.push_back(elapsedSince<std::micro>(start));
      measured.addExchanges(exchanges);
    }
    measured.traffic = plan.traffic();
    measured.workspaceBytes = plan.workspaceBytes();
    SHARDROUTE_TRY_VALUE(buckets, rank.agree("stats", plan.bucketUse()));
    measured.buckets = buckets;

    SHARDROUTE_TRY_VALUE(stats, gatherStats(rank, measured));
    if (!options.stats.empty())
      SHARDROUTE_TRY(files.writeReport(options.stats, stats.json));
    else if (options.repeat)
      say(std::cout, concat(std::fixed, std::setprecision(1), "median of ",
                            counted(*options.repeat, "call"), ": ", stats.medianUs, " us\n"));
    if (!options.commsTrace.empty())
      SHARDROUTE_TRY(files.writeReport(commsTraceName, formatCommsTrace(exchanges, rank.size())));
    if (!trace)
      return {};
    SHARDROUTE_TRY_VALUE(timeline, gatherTrace(rank, *trace, origin));
    return files.writeReport(options.trace, timeline);
  }

  World &world;
  runtime::Rank &rank;
  const Options &options;
  const Program &program;
  const jit::Source &source;
  const Signature signature;
  std::vector<InputFile> inputFiles;
  OutputFiles files;
  std::string commsTraceName;
  /// The arguments as they were read, and as the program gets them. They differ where a donated
  /// one is needed again.
  std::vector<LocalTensor> arguments, givenArguments;
  std::vector<LocalTensor> results;
  std::vector<DLTensor> invariants, inputs, outputs;
  Measurements measured;
};

/// The flags that decide which collectives a job issues, one on each line. `compile` compares its
/// own options, and the names of files may differ between hosts.
std::string describeSteps(const Options &options) {
  std::ostringstream lines;
  for (auto [flag, given] : {std::pair("--check", options.check),
                             {"--stats", !options.stats.empty()},
                             {"--trace", !options.trace.empty()},
                             {"--comms-trace", !options.commsTrace.empty()},
                             {"--picture", !options.picture.empty()}})
    lines << (given ? "" : "no ") << flag << "\n";
  lines << (options.repeat ? concat("--repeat ", *options.repeat) : "no --repeat") << "\n";
  for (auto [kind, names] : {std::pair("input", &options.inputs), {"output", &options.outputs}}) {
    lines << counted(names->size(), kind) << "\n";
    for (size_t number = 0; number < names->size(); ++number)
      lines << (FilePattern((*names)[number]).isPerRank() ? "a file per rank" : "one file")
            << " for " << kind << " " << number << "\n";
  }
  return lines.str();
}

/// Collective. A launcher may give each rank a command line of its own.
Status requireSameSteps(runtime::Rank &rank, const Options &options) {
  SHARDROUTE_TRY_VALUE(all, rank.allGather("start", describeSteps(options)));
  for (int other = 1; other < rank.size(); ++other)
    if (all[other] != all[0]) {
      const runtime::DifferingLine flag = runtime::firstDifferingLine(all[0], all[other]);
      return invalidArgument("rank 0 runs with ", flag.first, ", but rank ", other, " with ",
                             flag.second);
    }
  return {};
}

} // namespace

Status runJob(World &world, const Options &options, const Result<Program> &program) {
  SHARDROUTE_TRY(world.impl()->agree("parse", program.status()));
  SHARDROUTE_TRY(requireSameSteps(*world.impl(), options));
  return Job(world, options, *program).run();
}

} // namespace shardroute::tool
