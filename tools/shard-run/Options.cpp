// LLVM's own parser cannot serve: the LLVM library has claimed `--stats` in it.

#include "Options.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <iomanip>

namespace shardroute::tool {
namespace {

using Text = const std::string &;

template <typename Number>
Result<Number> parseNumber(Text text, Number least, Number most) {
  Number value{};
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most)
    return value;
  return invalidArgument("got '", text, "', but needs a number from ", least, " to ", most);
}

template <auto Field>
Status setCount(Options &options, Text text) {
  SHARDROUTE_TRY_VALUE(count, parseNumber(text, 1, 10'000'000));
  options.*Field = count;
  return {};
}

template <auto Field>
Status setText(Options &options, Text text) {
  options.*Field = text;
  return {};
}

template <auto Field>
Status addText(Options &options, Text text) {
  (options.*Field).push_back(text);
  return {};
}

template <auto Field>
Status turnOn(Options &options, Text /*text*/) {
  options.*Field = true;
  return {};
}

Status setStrategy(Options &options, Text text) {
  options.compile.strategy = text;
  return {};
}

Status setAccumulator(Options &options, Text text) {
  if (text != "f64" && text != "f32")
    return invalidArgument("got '", text, "', but needs f64 or f32");
  options.compile.accumulator = text == "f32" ? Accumulator::F32 : Accumulator::F64;
  return {};
}

Status setCapacityFactor(Options &options, Text text) {
  SHARDROUTE_TRY_VALUE(factor, parseNumber(text, 1e-6, 1e6));
  options.compile.capacityFactor = factor;
  return {};
}

Status setWorkspaceLimit(Options &options, Text text) {
  const size_t suffix =
      text.empty() ? std::string_view::npos : std::string_view("KMGT").find(text.back());
  const int shift = suffix == std::string_view::npos ? 0 : 10 * static_cast<int>(suffix + 1);
  Result<int64_t> count =
      parseNumber<int64_t>(text.substr(0, text.size() - (shift > 0)), 0, INT64_MAX >> shift);
  if (!count.ok())
    return invalidArgument("got '", text,
                           "', but needs a whole number of bytes, as in 65536 or 64K; "
                           "M, G and T work too");
  options.compile.workspaceLimit = *count << shift;
  return {};
}

Status setRanksPerNode(Options &options, Text text) {
  SHARDROUTE_TRY_VALUE(ranks, parseNumber<int64_t>(text, 1, maxRanks));
  options.compile.ranksPerNode = ranks;
  return {};
}

Status setTimeout(Options &options, Text text) {
  SHARDROUTE_TRY_VALUE(seconds, parseNumber(text, 0.001, 1e8));
  options.world.timeout = std::chrono::milliseconds(std::llround(seconds * 1000));
  return {};
}

Status captureGraphs(Options &options, Text /*text*/) {
  options.world.captureGraphs = true;
  return {};
}

Status refuseGathers(Options &options, Text /*text*/) {
  options.compile.noImplicitGather = true;
  return {};
}

Status addGradients(Options &options, Text /*text*/) {
  options.compile.gradients = Gradients::Joint;
  return {};
}

Status addShape(Options &options, Text text) {
  SHARDROUTE_TRY_VALUE(shape, parseShape(text));
  options.shapes.push_back(shape);
  return {};
}

struct Flag {
  std::string_view name;
  /// Empty for a flag without a value.
  std::string_view value;
  Status (*apply)(Options &, Text);
  std::string_view help;
};

constexpr std::array flags = std::to_array<Flag>({
    {"--input", "FILE", addText<&Options::inputs>, "a .npy file, one for each argument, in order"},
    {"--output", "FILE", addText<&Options::outputs>, "a .npy file, one for each result, in order"},
    {"--ranks", "N", setCount<&Options::ranks>, "default: as many as the mesh or mpirun has, or 1"},
    {"--ranks-per-node", "N", setRanksPerNode, "take every N ranks for a node; default: as found"},
    {"--backend", "NAME", setText<&Options::backend>,
     "threads (default), mpi under mpirun, or cuda"},
    {"--entry", "NAME", setText<&Options::entry>, "default: main, or the only public function"},
    {"--strategy", "NAME", setStrategy,
     "auto (default), direct, planned, bucketed, padded or all_gather"},
    {"--capacity-factor", "F", setCapacityFactor, "shrink each bucket to F times its even share"},
    {"--workspace-limit", "BYTES", setWorkspaceLimit, "the most that a rank may hold, as in 512M"},
    {"--accumulator", "TYPE", setAccumulator, "how index_add sums f32: f64 (default) or f32"},
    {"--vjp", "", addGradients, "take a cotangent per float result; give gradients too"},
    {"--no-implicit-gather", "", refuseGathers, "fail where an op would assemble a sharded tensor"},
    {"--check", "", turnOn<&Options::check>, "compare with the unsharded program, run on rank 0"},
    {"--explain", "", turnOn<&Options::explain>, "print each placement and exchange, with reasons"},
    {"--picture", "FILE.svg", setText<&Options::picture>,
     "draw who holds each block, and who sends what to whom"},
    {"--repeat", "N", setCount<&Options::repeat>, "time N calls after a warm-up"},
    {"--stats", "FILE", setText<&Options::stats>, "write times, traffic and memory as JSON"},
    {"--trace", "FILE", setText<&Options::trace>,
     "write a timeline of the timed calls for Perfetto"},
    {"--comms-trace", "DIR", setText<&Options::commsTrace>,
     "write each rank's exchanges for PARAM's replay"},
    {"--timeout", "SECONDS", setTimeout, "how long a rank waits for its peers; default: 600"},
    {"--capture-graphs", "", captureGraphs, "on cuda, replay each call from a CUDA graph"},
    {"--emit-object", "NAME.o", setText<&Options::emitObject>,
     "run nothing; write NAME.o and NAME.h"},
    {"--shape", "10x3", addShape, "for --emit-object: one for each argument, if any has a ?"},
    {"--version", "", turnOn<&Options::version>, "print the version"},
    {"--help", "", turnOn<&Options::help>, "print this text"},
});

} // namespace

Result<Options> parseOptions(std::span<char *const> arguments) {
  Options options;
  for (auto next = arguments.begin(); next != arguments.end();) {
    std::string word = *next++;
    if (!word.starts_with('-') || word == "-") {
      if (!options.program.empty())
        return invalidArgument("got the programs '", options.program, "' and '", word,
                               "', but runs one; each file needs its own --input or --output");
      options.program = word;
      continue;
    }
    size_t equals = word.find('=');
    std::string name = word == "-h" ? "--help" : word.substr(0, equals), value;
    const auto *flag = std::ranges::find(flags, name, &Flag::name);
    if (flag == flags.end())
      return invalidArgument("unknown flag ", name, "; see --help");
    if (equals != std::string::npos)
      value = word.substr(equals + 1);
    else if (!flag->value.empty() && next != arguments.end())
      value = *next++;
    if (value.empty() != flag->value.empty())
      return value.empty() ? invalidArgument(name, " got no value, but needs ", flag->value)
                           : invalidArgument(name, " got '", value, "', but takes no value");
    SHARDROUTE_TRY(withContext(name, flag->apply(options, value)));
  }
  if (options.program.empty() && !options.help && !options.version)
    return invalidArgument("got no program, but needs a .mlir file; see --help");
  if (!options.shapes.empty() && options.emitObject.empty())
    return invalidArgument("--shape needs --emit-object; a run takes shapes from its inputs");
  if (options.world.captureGraphs && !(options.commsTrace.empty() && options.picture.empty()))
    return invalidArgument(options.picture.empty() ? "--comms-trace" : "--picture",
                           " cannot see into a graph; leave out --capture-graphs, "
                           "which changes no exchange");
  if (!options.picture.empty() && !options.emitObject.empty())
    return invalidArgument("--picture draws a run, but --emit-object runs nothing");
  return options;
}

std::string helpText() {
  std::ostringstream text;
  text << "Compiles a program and runs it on several ranks.\n\n"
       << "usage: shard-run PROGRAM.mlir --ranks 4 --input FILE... --output FILE...\n"
       << "       mpirun -n 4 shard-run PROGRAM.mlir --backend mpi --input FILE...\n"
       << "       shard-run OLD.o --emit-object NEW.o\n\n";
  for (const Flag &flag : flags)
    text << "  " << std::left << std::setw(25) << concat(flag.name, " ", flag.value) << flag.help
         << "\n";
  text << "\nA file holds the whole tensor, and each rank reads or writes its own part. A name "
          "with\n"
       << "{rank} in it stands for a file per rank. A failed run leaves outputs as they were.\n";
  return text.str();
}

} // namespace shardroute::tool
