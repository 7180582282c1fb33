#include "Binding.h"

#include "ProgramDifference.h"
#include "shardroute/Core/Difference.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <cstring>
#include <iomanip>

namespace shardroute::jit {
namespace {

/// What one rank asks for.
struct Request {
  /// Only the name may differ between ranks. The options have one on each line.
  std::string name, digest, options;
  std::vector<ArgumentShape> shapes;

  /// The number of shapes; for each, whether it is whole, its length and its extents; the lengths
  /// of the first two texts; the texts.
  std::string encode() const {
    Shape words = {std::ssize(shapes)};
    for (const ArgumentShape &shape : shapes) {
      llvm::append_values(words, shape.isWhole, std::ssize(shape.extents));
      llvm::append_range(words, shape.extents);
    }
    llvm::append_values(words, std::ssize(name), std::ssize(digest));
    return std::string(reinterpret_cast<const char *>(words.data()),
                       words.size() * sizeof(int64_t)) +
           name + digest + options;
  }

  static Request decode(std::string_view bytes) {
    auto next = [&] {
      int64_t word = 0;
      std::memcpy(&word, bytes.data(), sizeof(word));
      bytes.remove_prefix(sizeof(word));
      return word;
    };
    std::vector<ArgumentShape> shapes(next());
    for (ArgumentShape &shape : shapes) {
      shape.isWhole = next() != 0;
      shape.extents.resize(next());
      std::ranges::generate(shape.extents, next);
    }
    const int64_t nameBytes = next(), digestBytes = next();
    const std::string texts(bytes);
    return {texts.substr(0, nameBytes), texts.substr(nameBytes, digestBytes),
            texts.substr(nameBytes + digestBytes), std::move(shapes)};
  }
};

std::string describe(const ArgumentShape &shape) {
  return concat(shape.isWhole ? "the whole shape " : "the local shape ",
                listToString(shape.extents));
}

Status verifyRequests(const std::vector<Request> &requests, const Source &source) {
  for (auto [rank, request] : llvm::enumerate(requests))
    if (request.options != requests[0].options) {
      const auto option = runtime::firstDifferingLine(requests[0].options, request.options);
      return invalidArgument("rank 0 compiles with ", option.first, ", but rank ", rank, " with ",
                             option.second);
    }
  for (auto [rank, request] : llvm::enumerate(requests))
    if (request.shapes.size() != source.arguments.size())
      return invalidArgument("rank ", rank, " gives ", counted(request.shapes.size(), "shape"),
                             ", but @", source.entry, " has ",
                             counted(source.arguments.size(), "argument"));
  return {};
}

Result<Layout> bindPlaced(const Parameter &parameter, const Shape &mesh,
                          const std::vector<ArgumentShape> &given) {
  const Sharding &sharding = *parameter.sharding;
  SHARDROUTE_TRY(verifySharding(sharding, mesh, Shape(parameter.shape.size(), -1)));
  int64_t first = 0;
  while (!sharding.includes(mesh, first))
    ++first;
  const ArgumentShape &model = given[first];
  std::vector<Shape> local(given.size());
  for (auto [rank, shape] : llvm::enumerate(given)) {
    if (!sharding.includes(mesh, static_cast<int64_t>(rank)))
      continue;
    if (shape.isWhole != model.isWhole || (shape.isWhole && shape.extents != model.extents))
      return invalidArgument("rank ", first, " gives ", describe(model), ", but rank ", rank,
                             " gives ", describe(shape));
    if (shape.extents.size() != parameter.shape.size() ||
        (shape.isWhole && !parameter.accepts(shape.extents)))
      return invalidArgument("rank ", rank, " gives ", describe(shape), ", but the type is ",
                             parameter.typeName());
    local[rank] = shape.extents;
  }
  if (model.isWhole)
    return Layout::create(mesh, model.extents, sharding);
  SHARDROUTE_TRY_VALUE(layout, Layout::fromLocalShapes(mesh, sharding, local));
  if (!parameter.accepts(layout.shape()))
    return invalidArgument("the ranks' parts make the shape ", listToString(layout.shape()),
                           ", but the type is ", parameter.typeName());
  return layout;
}

Status bindArgument(const Parameter &parameter, const Shape &mesh,
                    const std::vector<ArgumentShape> &given, Binding &binding) {
  binding.key += concat("argument ", binding.layouts.size());
  std::optional<Layout> &layout = binding.layouts.emplace_back();
  std::vector<Shape> &local = binding.localShapes.emplace_back();
  if (parameter.sharding) {
    SHARDROUTE_TRY_VALUE(bound, bindPlaced(parameter, mesh, given));
    binding.key += concat(" of shape ", listToString(bound.shape()), " placed as ",
                          toString(bound.sharding()), "\n");
    layout = std::move(bound);
    return {};
  }
  binding.key += " of local shapes ";
  for (auto [rank, shape] : llvm::enumerate(given)) {
    SHARDROUTE_TRY(countElements(shape.extents).status());
    if (!parameter.accepts(shape.extents))
      return invalidArgument("rank ", rank, " gives ", describe(shape), ", but the type is ",
                             parameter.typeName());
    local.push_back(shape.extents);
    binding.key += listToString(shape.extents);
  }
  binding.key += "\n";
  return {};
}

template <typename Number>
std::string describe(const char *option, const std::optional<Number> &value) {
  return value ? concat(option, " ", std::setprecision(17), *value) : concat("no ", option);
}

const char *describe(Gradients gradients) {
  if (gradients == Gradients::None)
    return "no gradients";
  return gradients == Gradients::Split ? "split gradients" : "joint gradients";
}

Request makeRequest(const Target &target, const Source &source,
                    std::span<const ArgumentShape> shapes, const CompileOptions &options) {
  std::ostringstream lines;
  lines << "backend " << backendName(target, options) << "\n"
        << "strategy " << options.strategy << "\n"
        << "accumulator " << nameOf(options.accumulator) << "\n"
        << describe("capacity factor", options.capacityFactor) << "\n"
        << describe("workspace limit", options.workspaceLimit) << "\n"
        << (options.noImplicitGather ? "no implicit gather" : "implicit gathers") << "\n"
        << describe(options.gradients) << "\n"
        << describe("ranks per node", options.ranksPerNode) << "\n"
        << "nodes of " << target.ranksPerNode << "\n";
  return {source.name, source.digest, lines.str(), {shapes.begin(), shapes.end()}};
}

Status verifyOptions(const CompileOptions &options) {
  if (double factor = options.capacityFactor.value_or(1); !std::isfinite(factor) || factor <= 0)
    return invalidArgument("the capacity factor is ", factor, ", but must be a positive number");
  if (int64_t limit = options.workspaceLimit.value_or(0); limit < 0)
    return invalidArgument("the workspace limit is ", limit, ", but must not be negative");
  if (int64_t ranks = options.ranksPerNode.value_or(1); ranks < 1)
    return invalidArgument("got ", ranks, " ranks per node, but needs at least 1");
  return {};
}

Result<Binding> bind(std::vector<Request> requests, const Target &target, const Source &source,
                     const CompileOptions &options) {
  SHARDROUTE_TRY(verifyRequests(requests, source));
  SHARDROUTE_TRY(verifyOptions(options));
  auto ranks = static_cast<int>(requests.size());
  Result<Shape> mesh = bindMesh(source.mesh, ranks);
  SHARDROUTE_TRY(withContext(source.name, mesh.status()));
  Binding binding{.ranks = ranks,
                  .mesh = *mesh,
                  .target = target,
                  .options = options,
                  .key = concat(requests[0].name, " (", source.digest, ")\n",
                                counted(ranks, "rank"), "\n", requests[0].options)};
  for (auto [number, parameter] : llvm::enumerate(source.arguments)) {
    std::vector<ArgumentShape> given;
    given.reserve(requests.size());
    for (Request &request : requests)
      given.push_back(std::move(request.shapes[number]));
    SHARDROUTE_TRY(withContext(concat(source.name, ": argument ", number),
                               bindArgument(parameter, *mesh, given, binding)));
  }
  return binding;
}

} // namespace

Target targetOf(runtime::Rank &rank) {
  runtime::Communicator &world = rank.communicator();
  Target target{rank.device().location().device_type, world.sharing()};
  if (target.device == kDLCUDA) {
    const Status mapped = world.peerMemory().status();
    target.hasWindows = mapped.ok();
    target.lackOfWindows = rank.size() > 1 ? mapped.message() : "";
  }
  if (target.device == kDLCUDA ||
      (target.sharing != runtime::Sharing::None && !world.nodes().areOne()))
    target.ranksPerNode = world.nodes().ranksPerNode(rank.size());
  return target;
}

const char *nameOf(Accumulator accumulator) {
  return accumulator == Accumulator::F32 ? "f32" : "f64";
}

const char *backendName(const Target &target, const CompileOptions &options) {
  return backendOption(target.device, target.sharing, options.sharedTensors, target.hasWindows);
}

Result<Binding> bindTogether(runtime::Rank &rank, const Source &source,
                             std::span<const ArgumentShape> shapes, const CompileOptions &options) {
  const Target target = targetOf(rank);
  SHARDROUTE_TRY_VALUE(
      messages, rank.allGather("compile", makeRequest(target, source, shapes, options).encode()));
  std::vector<Request> requests;
  std::ranges::transform(messages, std::back_inserter(requests), Request::decode);
  for (auto [other, request] : llvm::enumerate(requests))
    if (request.digest != requests[0].digest)
      return explainDifferentPrograms(rank, source, static_cast<int>(other));
  SHARDROUTE_TRY_VALUE(binding, bind(std::move(requests), target, source, options));
  if (options.ranksPerNode) {
    SHARDROUTE_TRY(rank.findNodes());
    SHARDROUTE_TRY(target.device == kDLCUDA
                       ? runtime::verifyMates(rank.communicator(), *options.ranksPerNode)
                       : runtime::verifyNodes(rank.communicator(), *options.ranksPerNode));
  }
  return std::move(binding);
}

Result<Binding> bindAlike(int ranks, const Target &target, const Source &source,
                          std::span<const ArgumentShape> shapes, const CompileOptions &options) {
  SHARDROUTE_TRY(runtime::verifyWorld(ranks, {}));
  return bind(std::vector(ranks, makeRequest(target, source, shapes, options)), target, source,
              options);
}

// Strategies are chosen route by route and from estimates, and may not fit together.
std::vector<Binding> thriftierBindings(const Binding &binding) {
  std::vector<Binding> others;
  auto add = [&](const std::string &fallback, std::optional<double> memoryWeight) {
    Binding &other = others.emplace_back(binding);
    other.fallback = fallback;
    other.memoryWeight = memoryWeight;
    other.key += concat("attempt ", others.size(), " to fit the workspace limit\n");
  };
  if (!binding.options.workspaceLimit)
    return others;
  const llvm::SmallVector<std::string> fallbacks =
      binding.options.strategy == "auto" ? fallbackOptions() : llvm::SmallVector<std::string>();
  for (const std::string &fallback : fallbacks)
    add(fallback, std::nullopt);
  add("", 0);
  for (const std::string &fallback : fallbacks)
    add(fallback, 0);
  for (double weight : {0.5, 16.0})
    add("", weight);
  return others;
}

} // namespace shardroute::jit
