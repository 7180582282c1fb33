#include "Handles.h"
#include "Tensors.h"
#include "shardroute/Compile.h"
#include "shardroute/Core/Elements.h"
#include "shardroute/JIT/Lookup.h"
#include "shardroute/Runtime/Plan/Alone.h"
#include "shardroute/Runtime/Plan/Program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace shardroute::python {
namespace {

using Extents = std::vector<int64_t>;

Program parse(const nb::bytes &text, const std::string &name, const std::string &entry) {
  const std::string_view bytes(text.c_str(), text.size());
  return withoutGil([&] { return Program::parse(bytes, name, entry); });
}

ExecutableHandle compileFor(const WorldHandle &rank, const Program &program,
                            const std::vector<std::pair<Extents, bool>> &shapes,
                            const CompileOptions &options) {
  std::vector<ArgumentShape> given;
  given.reserve(shapes.size());
  for (const auto &[extents, isWhole] : shapes)
    given.push_back({extents, isWhole});
  return {rank, rank.serve([&] { return compile(rank.world, program, given, options); })};
}

/// Each is named as MLIR spells it, and a gather has no combiner.
template <typename Enum>
std::optional<Enum> named(const std::string &name, Enum last) {
  for (int64_t number = 0; number <= static_cast<int64_t>(last); ++number)
    if (name == toString(static_cast<Enum>(number)))
      return static_cast<Enum>(number);
  return std::nullopt;
}

ExecutableHandle assembleLookup(const WorldHandle &rank, const std::string &name,
                                const std::string &combiner,
                                const std::pair<std::string, Extents> &table,
                                const std::pair<std::string, Extents> &index, int64_t dim,
                                const Extents &rows, const Extents &requests, bool sharesIndex,
                                bool wrap, std::optional<int64_t> ignore, bool donatesTable,
                                std::pair<bool, bool> gradients) {
  const jit::Lookup lookup{name,
                           named(combiner, Reduction::Min),
                           named(table.first, ElementType::C128).value(),
                           named(index.first, ElementType::I64).value(),
                           table.second,
                           index.second,
                           dim,
                           rows,
                           requests,
                           sharesIndex,
                           wrap,
                           ignore,
                           donatesTable,
                           gradients.first,
                           gradients.second};
  return {rank, rank.serveLocally([&] { return jit::assembleLookup(rank.world, lookup); })};
}

ExecutableHandle withSharedWorkspace(const ExecutableHandle &self) {
  auto program = std::make_shared<runtime::RankProgram>(self.executable.impl());
  program->pool = self.rank.workspace;
  return {self.rank, Executable(self.rank.world, std::move(program))};
}

nb::list describe(const std::vector<TensorInfo> &infos) {
  nb::list described;
  for (const TensorInfo &info : infos) {
    nb::list spans;
    for (const Spans &along : info.spans) {
      nb::list pairs;
      for (const Span &span : along)
        pairs.append(nb::make_tuple(span.start, span.end()));
      spans.append(pairs);
    }
    described.append(nb::make_tuple(toString(info.dtype), info.shape, info.wholeShape, spans,
                                    info.present, info.invariant, info.donated, info.donor,
                                    info.adjointOf));
  }
  return described;
}

OnRank<Plan> prepare(const ExecutableHandle &self, const nb::list &invariants) {
  Tensors tensors;
  tensors.addAll(invariants, /*areWritten=*/false);
  return {self.rank, self.rank.serve([&] { return self.executable.prepare(tensors.views()); })};
}

std::optional<OnRank<Plan>> prepareAlone(const ExecutableHandle &self, int64_t number) {
  auto program = std::make_shared<runtime::RankProgram>(self.executable.impl());
  std::optional<Plan> plan;
  self.rank.serveLocally([&] {
    if (Result<Plan> made = runtime::prepareAlone(self.rank.world, program, number); made.ok())
      plan = *std::move(made);
    return Status();
  });
  return plan ? std::optional<OnRank<Plan>>({self.rank, *std::move(plan)}) : std::nullopt;
}

/// For `distribute` and `assemble`, which both read one tensor and write another.
template <auto move>
void moveTensor(const ExecutableHandle &self, size_t number, int root, nb::handle from,
                nb::handle to) {
  Tensors tensors;
  tensors.add(from, /*isWritten=*/false);
  tensors.add(to, /*isWritten=*/true);
  self.rank.serve([&] {
    return (self.executable.*move)(number, root, tensors.views()[0], tensors.views()[1]);
  });
}

/// As the bytes of 64-bit integers.
template <auto find>
nb::bytearray positions(const ExecutableHandle &self, size_t number, size_t dim) {
  const Extents found = withoutGil([&] { return (self.executable.*find)(number, dim); });
  return nb::bytearray(found.data(), std::span(found).size_bytes());
}

void bindOptions(nb::module_ &module) {
  auto make = [](CompileOptions *self, const std::string &strategy, bool sumsInF32,
                 std::optional<double> capacityFactor, std::optional<int64_t> workspaceLimit,
                 bool noImplicitGather, std::optional<int64_t> ranksPerNode, bool gradients) {
    new (self) CompileOptions{.strategy = strategy,
                              .accumulator = sumsInF32 ? Accumulator::F32 : Accumulator::F64,
                              .capacityFactor = capacityFactor,
                              .workspaceLimit = workspaceLimit,
                              .gradients = gradients ? Gradients::Split : Gradients::None,
                              .noImplicitGather = noImplicitGather,
                              .ranksPerNode = ranksPerNode};
  };
  nb::class_<CompileOptions>(module, "Options")
      .def("__init__", make, nb::arg("strategy"), nb::arg("sums_in_f32"),
           nb::arg("capacity_factor").none(), nb::arg("workspace_limit").none(),
           nb::arg("no_implicit_gather"), nb::arg("ranks_per_node").none(), nb::arg("gradients"));
}

} // namespace

void bindPrograms(nb::module_ &module) {
  using Self = const ExecutableHandle &;
  bindOptions(module);
  const nb::class_<Program> program(module, "Program");
  nb::class_<ExecutableHandle>(module, "Executable")
      .def("arguments", [](Self self) { return describe(self.executable.arguments()); })
      .def("results", [](Self self) { return describe(self.executable.results()); })
      .def("argument_positions", positions<&Executable::argumentPositions>)
      .def("result_positions", positions<&Executable::resultPositions>)
      .def("workspace_bytes", [](Self self) { return self.executable.workspaceBytes(); })
      .def("explain", [](Self self) { return self.executable.explain(); })
      .def("warnings", [](Self self) { return self.executable.warnings(); })
      .def("with_shared_workspace", withSharedWorkspace)
      .def("prepare", prepare)
      .def("prepare_alone", prepareAlone)
      .def("distribute", moveTensor<&Executable::distribute>, nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none())
      .def("assemble", moveTensor<&Executable::assemble>, nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg().none());
  module.def("parse", parse);
  module.def("compile", compileFor);
  module.def("assemble_lookup", assembleLookup, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg(), nb::arg());
}

} // namespace shardroute::python
