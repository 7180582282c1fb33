#include "Compilation.h"

#include "Headroom.h"
#include "Schedule.h"
#include "Totals.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Queries.h"
#include "shardroute/Transforms/Passes.h"

using namespace mlir;

namespace shardroute::jit {
namespace {

/// Describes this rank's part of an argument or a result.
void describe(func::FuncOp function, Type type, DictionaryAttr attributes, int rank,
              std::vector<TensorInfo> &infos, std::vector<std::optional<Layout>> &layouts) {
  TensorInfo &info = infos.emplace_back(tensorInfoOf(type));
  info.dtype = toDLPack(declaredElements(type, attributes));
  if (std::optional<Layout> &layout = layouts.emplace_back(statedLayout(function, attributes))) {
    info.wholeShape = layout->shape();
    Part part = layout->part(rank);
    info.spans = std::move(part.dims);
    for (auto [dim, spans] : llvm::enumerate(info.spans))
      if (layout->sharding().hashes(static_cast<int64_t>(dim)))
        spans.clear();
    info.present = part.present;
  }
  info.invariant = attributes && attributes.contains(attr::invariant);
  info.donated = attributes && attributes.contains(attr::donate);
  if (auto primal = attributes ? attributes.getAs<IntegerAttr>(attr::adjointOf) : IntegerAttr())
    info.adjointOf = static_cast<int>(primal.getInt());
}

/// Appends the arguments and results that a caller sees.
void describeSignature(func::FuncOp function, int rank, runtime::RankProgram &program) {
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (!function.getArgAttr(number, attr::state) && !function.getArgAttr(number, attr::residual))
      describe(function, type, function.getArgAttrDict(number), rank, program.arguments,
               program.argumentLayouts);
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (!function.getResultAttr(number, attr::residual))
      describe(function, type, function.getResultAttrDict(number), rank, program.results,
               program.resultLayouts);
}

int64_t ranksPerNodeOf(const Binding &binding) {
  const Target &target = binding.target;
  return binding.options.ranksPerNode.value_or(
      target.ranksPerNode ? target.ranksPerNode : defaultRanksPerNode(target.device));
}

std::string textWithoutRank(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    function->removeAttr(attr::rank);
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

/// A program that was stored after lowering may have been meant for one node.
Status verifyReadsWithinNodes(ModuleOp module, const Binding &binding) {
  const int64_t perNode = ranksPerNodeOf(binding);
  auto crosses = [&](Operation *op) {
    if (!op->hasTrait<trait::ReadsPeers>())
      return WalkResult::advance();
    auto axis = op->getAttrOfType<AxisAttr>("axis");
    const RankGroups groups(binding.mesh, axisNumbers(lookupMesh(op, axis.getMesh()), axis));
    return WalkResult(success(runtime::membersPerNode(groups, perNode) == groups.size()));
  };
  if (binding.target.device != kDLCPU || perNode >= binding.ranks ||
      !module.walk(crosses).wasInterrupted())
    return {};
  return invalidArgument(
      "the program was lowered to read the memory of ranks on one node, but a node has ", perNode,
      " of the ", binding.ranks, "; lower it with ranks-per-node=", perNode);
}

} // namespace

Result<std::shared_ptr<const runtime::RankProgram>>
Compilation::forRank(const Source &source, const Binding &binding, int rank) {
  std::scoped_lock lock(mutex);
  if (!programs[rank])
    SHARDROUTE_TRY(verifyHeadroom());
  if (!partitioned)
    partitioned = partition(source, binding);
  SHARDROUTE_TRY(*partitioned);
  std::shared_ptr<const runtime::RankProgram> &program = programs[rank];
  if (!program) {
    SHARDROUTE_TRY_VALUE(specialized, specialize(source, binding, rank));
    program = std::make_shared<runtime::RankProgram>(std::move(specialized));
  }
  return program;
}

Status Compilation::partition(const Source &source, const Binding &binding) {
  spmd = nullptr;
  session = std::make_unique<Session>();
  std::string entry = source.entry;
  SHARDROUTE_TRY_VALUE(module, session->parse(source.text, source.name, entry));
  spmd = std::move(module);

  auto function = spmd->lookupSymbol<func::FuncOp>(entry);
  BindPassOptions bind{.ranks = binding.ranks};
  editArgumentAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
    const std::optional<Layout> &layout = binding.layouts[number];
    if (!layout)
      return;
    bind.shapes.push_back(shapeOption(layout->shape()));
    if (auto stated = dyn_cast_or_null<ShardingAttr>(attributes.get(attr::sharding)))
      attributes.set(attr::sharding,
                     ShardingAttr::get(spmd->getContext(), stated.getMesh(), layout->sharding()));
  });
  const CompileOptions &options = binding.options;
  const LowerIndexOpsPassOptions lower{.strategy = options.strategy,
                                       .accumulator = nameOf(options.accumulator),
                                       .explain = true,
                                       .backend = backendName(binding.target, options),
                                       .capacityFactor = options.capacityFactor.value_or(0),
                                       .workspaceLimit = options.workspaceLimit.value_or(-1),
                                       .fallback = binding.fallback,
                                       .ranksPerNode = ranksPerNodeOf(binding)};
  SHARDROUTE_TRY(session->run(*spmd, [&](OpPassManager &manager) {
    buildSpmdPipeline(manager, bind,
                      {.explain = true,
                       .noImplicitGather = options.noImplicitGather,
                       .memoryWeight = binding.memoryWeight.value_or(0)},
                      lower, options.gradients != Gradients::None);
  }));
  SHARDROUTE_TRY(verifyReadsWithinNodes(*spmd, binding));
  explanation = session->takeRemarks();
  if (!binding.target.lackOfWindows.empty())
    explanation += concat("note: the ranks use NCCL alone: ", binding.target.lackOfWindows, "\n");
  if (binding.memoryWeight)
    explanation +=
        "note: the plan spares memory, since the fastest did not fit the workspace limit\n";
  warnings = session->takeWarnings();
  for (const RemarkedValue &value : session->takeRemarkedValues()) {
    SHARDROUTE_TRY_VALUE(layout, Layout::create(binding.mesh, value.shape, value.sharding));
    innerValues.push_back({value.origin, value.elementType, std::move(layout)});
  }
  return {};
}

Result<runtime::RankProgram> Compilation::specialize(const Source &source, const Binding &binding,
                                                     int rank) {
  SpecializePassOptions options{.rank = rank};
  // Partitioning has stated all other functions' placements, those of cotangents included.
  for (size_t argument = 0; source.perRank && argument < source.arguments.size(); ++argument)
    options.shapes.push_back(shapeOption(binding.localShape(argument, rank)));
  OwningOpRef<ModuleOp> module = spmd->clone();
  SHARDROUTE_TRY(session->run(*module, [&](OpPassManager &manager) {
    buildSpecializePipeline(manager, options, nameOf(binding.options.accumulator),
                            binding.options.gradients == Gradients::Split,
                            binding.memoryWeight.has_value());
  }));

  runtime::RankProgram program{
      .explanation = explanation, .warnings = warnings, .innerValues = innerValues};
  auto function = module->lookupSymbol<func::FuncOp>(source.entry);
  describeSignature(function, rank, program);
  const size_t entryResults = program.results.size();
  if (func::FuncOp backward = backwardOf(function))
    describeSignature(backward, rank, program);

  const std::vector<Move> moves = movesOf(*module);
  SHARDROUTE_TRY_VALUE(native, codeFor(*module, source, binding));
  program.code = {native, &native->code};
  for (size_t number = 0; number < entryResults; ++number) {
    int64_t donor = native->donors[number];
    if (donor >= 0 && program.results[number].present && program.arguments[donor].present)
      program.results[number].donor = static_cast<int>(donor);
  }
  program.explanation += describeTotals(rank, moves, program);
  return program;
}

Result<std::shared_ptr<const NativeCode>>
Compilation::codeFor(ModuleOp specialized, const Source &source, const Binding &binding) {
  // Two programs can have equal collectives, and still not fit together.
  std::vector<runtime::ScheduleEntry> schedule = describeSchedule(specialized);
  schedule.insert(schedule.begin(), {binding.key});
  bool readsPeers = false;
  specialized.walk([&](Operation *op) {
    readsPeers |= op->hasTrait<trait::ReadsPeers>() || isa<NodeTakeOp, NodeAddOp>(op);
  });
  SHARDROUTE_TRY(session->run(specialized, [&](OpPassManager &manager) {
    manager.addPass(createLowerToCallsPass({deviceOption(binding.target.device)}));
  }));
  std::string key = textWithoutRank(specialized);
  for (const runtime::ScheduleEntry &entry : schedule)
    key += entry.text;
  std::shared_ptr<const NativeCode> &code = codes[key];
  if (!code) {
    const CodeOptions options{.device = binding.target.device,
                              .sparesMemory = binding.memoryWeight.has_value(),
                              .isa = findVectorMath(portable)};
    SHARDROUTE_TRY_VALUE(native, lowerToLLVM(*session, specialized, source.entry, options));
    if (Status emitted = emit(specialized, native); !emitted.ok())
      return Status(emitted.code(), session->takeWarnings() + emitted.message());
    native.code.schedule = std::move(schedule);
    native.code.mesh = binding.mesh;
    native.code.ranksPerNode = ranksPerNodeOf(binding);
    native.code.statesNodes = binding.options.ranksPerNode.has_value();
    native.code.workspaceLimit = binding.options.workspaceLimit.value_or(INT64_MAX);
    native.code.sharing = readsPeers ? binding.target.sharing : runtime::Sharing::None;
    code = std::make_shared<NativeCode>(std::move(native));
  }
  return code;
}

} // namespace shardroute::jit
