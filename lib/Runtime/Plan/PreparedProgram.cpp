#include "Plan/PreparedProgram.h"

#include "Comm/Agreement.h"
#include "Plan/Schedule.h"
#include "Plan/TensorChecks.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Device/Trace.h"
#include "shardroute/Runtime/Plan/WorkspacePool.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

std::atomic<int64_t> plansMade = 0;

/// Code that was compiled ahead of time meets its world only here.
Status verifyWorldSuits(Rank &rank, const Code &code, int64_t memoryBytes) {
  SHARDROUTE_TRY(verifyWithinLimit(code, memoryBytes));
  if (code.windowBytes > 0)
    SHARDROUTE_TRY(verifyMates(rank.communicator(), code.ranksPerNode));
  const Communicator &world = rank.communicator();
  if (code.sharing == Sharing::None)
    return {};
  if (world.sharing() >= code.sharing && (code.ranksPerNode != oneNode || world.nodes().areOne()))
    return verifyNodes(world, code.ranksPerNode);
  return invalidArgument("the program reads other ranks' memory, and was compiled for ",
                         code.sharing == Sharing::Everything ? "threads"
                         : code.ranksPerNode == oneNode      ? "ranks on one node"
                                                             : "ranks that share memory",
                         ", but this world's ranks are not; compile it with another strategy");
}

/// Makes the groups of an exchange in two levels, which would otherwise allocate in the first call.
void makeLevels(Rank &group, const Code &code, const Shape &axes) {
  if (code.sharing == Sharing::None || code.ranksPerNode == oneNode)
    return;
  const auto perNode =
      static_cast<int>(membersPerNode(RankGroups(code.mesh, axes), code.ranksPerNode));
  group.rail(perNode);
  group.mates(perNode);
}

} // namespace

const void *ownerOfCode(const CallContext &context) { return context.state.ownerOfCode; }

ResidualMemory::~ResidualMemory() {
  if (!endsAtOnce)
    rank->settle();
  if (graphs.any())
    rank->keptForGraphs().add(graphs, std::move(buffer));
}

PreparedProgram::PreparedProgram(std::shared_ptr<Rank> rank,
                                 std::shared_ptr<const RankProgram> program)
    : rank_(std::move(rank)), program_(std::move(program)), number_(++plansMade),
      kept_{{*rank_, memoryBytes(*program_, rank_->device()), program_->code->workspaceLimit}},
      ownLayout_(*program_) {
  for (size_t number = 0; number < program_->arguments.size(); ++number)
    if (program_->arguments[number].invariant)
      invariants_.push_back(number);
  const Code &code = *program_->code;
  kept_.ownerOfCode = code.owner.get();
  Shape allAxes(code.mesh.size());
  std::iota(allAxes.begin(), allAxes.end(), 0);
  addContext(*rank_);
  makeLevels(*rank_, code, allAxes);
  for (const Shape &axes : code.groups) {
    Rank &group = rank_->group(code.mesh, axes);
    addContext(group);
    makeLevels(group, code, axes);
  }
  for (const Resharding &resharding : code.reshardings)
    kept_.reshards.emplace_back(*rank_, resharding);
}

void PreparedProgram::addContext(Rank &group) {
  group.makeRounds();
  std::vector<int64_t> &sites = sites_.emplace_back();
  for (const std::string &place : program_->code->sites)
    sites.push_back(group.positionSite(place));
  contexts_.push_back({group, sites, kept_});
}

PreparedProgram::~PreparedProgram() {
  if (!endsAtOnce())
    rank_->settle();
  if (callersGraphs_.any())
    rank_->keptForGraphs().add(callersGraphs_, std::move(workspace_), std::move(state_),
                               std::move(absentScalars_), std::move(ownTensors_), std::move(kept_));
}

int64_t PreparedProgram::memoryBytes(const RankProgram &program, const Device &device) {
  return program.code->neededBytes() +
         (device.prefersGraphs() ? OwnTensorLayout(program).bytes : 0);
}

Traffic PreparedProgram::traffic() const {
  Traffic all = traffic_;
  if (const Result<int64_t> counted = kept_.visits.readTallies(*rank_, tallies_); counted.ok())
    all.bytesSent += *counted;
  return all;
}

Result<BucketUse> PreparedProgram::bucketUse() const {
  // A download waits for earlier exchanges too, but without a time-out.
  if (!rank_->device().isCapturing())
    SHARDROUTE_TRY(rank_->communicator().drain());
  return kept_.gauges.fullest(rank_->device());
}

Result<Buffer> PreparedProgram::allocateForCode(int64_t bytes) {
  if (program_->code->sharing == Sharing::None)
    return rank_->device().allocate(bytes);
  return allocateReadable(rank_->communicator(), rank_->device(), bytes);
}

Status PreparedProgram::allocateWorkspace() {
  using Kind = WorkspacePool::Kind;
  const Code &code = *program_->code;
  Device &device = rank_->device();
  WorkspacePool unshared;
  WorkspacePool &pool = program_->pool ? *program_->pool : unshared;
  auto filled = [&](Result<Buffer> memory, int64_t bytes, int64_t byte) {
    if (memory.ok())
      device.fill({bytes, 1, byte}, memory->get());
    return memory;
  };
  if (code.clearedBytes > 0) {
    auto zeros = [&](int64_t bytes) { return filled(device.allocate(bytes), bytes, 0); };
    SHARDROUTE_TRY_VALUE(cleared, pool.take(Kind::Cleared, code.clearedBytes, zeros));
    kept_.visits.setCleared(std::move(cleared));
  }
  // Filling maps the pages before the first call. The pattern is a NaN in every float type, so
  // filler that leaks into a result cannot pass for data. A pool is as large as the worst case of
  // all its plans, most of which no call touches.
  auto allocate = [&](int64_t bytes) {
    return filled(allocateForCode(bytes), program_->pool ? 0 : bytes, 0xff);
  };
  const Kind kind = code.sharing == Sharing::None ? Kind::Own : Kind::Readable;
  SHARDROUTE_TRY_VALUE(workspace, pool.take(kind, alignBuffer(code.workspaceBytes), allocate));
  workspace_ = std::move(workspace);
  if (code.stateBytes.empty())
    return {};
  SHARDROUTE_TRY_VALUE(state, allocate(code.memoryBytes() - alignBuffer(code.workspaceBytes)));
  state_ = std::move(state);
  return {};
}

Status PreparedProgram::allocate() {
  const Code &code = *program_->code;
  SHARDROUTE_TRY(verifyWorldSuits(*rank_, code, workspaceBytes()));
  if (code.multiplies)
    SHARDROUTE_TRY(rank_->device().kernels().products().prepare());
  SHARDROUTE_TRY(kept_.gauges.allocate(rank_->device(), code.sites.size()));
  SHARDROUTE_TRY(withContext("workspace", allocateWorkspace()));

  auto isAbsent = [](const TensorInfo &info) { return !info.present; };
  if (std::ranges::any_of(program_->arguments, isAbsent) ||
      std::ranges::any_of(program_->results, isAbsent)) {
    const int64_t words = std::ssize(program_->arguments) + std::ssize(program_->results);
    SHARDROUTE_TRY_VALUE(scalars, allocateForCode(words * wordBytes));
    absentScalars_ = std::move(scalars);
    rank_->device().fill({words, wordBytes, 0}, absentScalars_.get());
  }

  fixed_ = {.workspace = workspace_->get(), .absentScalars = absentScalars_.get()};
  std::byte *next = state_.get();
  for (int64_t bytes : code.stateBytes)
    fixed_.state.push_back(std::exchange(next, next + alignBuffer(bytes)));
  auto addFunction = [&](Phase phase, EntryPoint entry) {
    const Frame frame(*program_, phase, fixed_);
    functions_.push_back({phase, entry, frame, frame});
  };
  addFunction(isSplit() ? Phase::Forward : Phase::Run, code.run);
  if (isSplit())
    addFunction(Phase::Backward, code.backward);
  return rank_->device().prefersGraphs() ? allocateOwnTensors() : Status();
}

Status PreparedProgram::reserveWindows() {
  const int64_t own = program_->code->windowBytes;
  if (own == 0)
    return {};
  SHARDROUTE_TRY_VALUE(all, rank_->tradeWords("prepare", std::vector(rank_->size(), own)));
  return (*rank_->communicator().peerMemory())
      ->reserve(rank_->asFounders("prepare"), std::ranges::max(all));
}

Status PreparedProgram::allocateTallies() {
  if (program_->code->windowBytes == 0)
    return {};
  return rank_->agree("prepare", kept_.visits.allocateTallies(rank_->device()));
}

Status PreparedProgram::allocateOwnTensors() {
  Result<Buffer> memory = allocateForCode(ownLayout_.bytes);
  SHARDROUTE_TRY(withContext("copies of the inputs and outputs", memory.status()));
  ownTensors_ = std::move(*memory);
  for (Function &function : functions_)
    function.own.bindOwn(ownLayout_, ownTensors_.get());
  return {};
}

void PreparedProgram::zeroOwnTensors() {
  rank_->device().fill({ownLayout_.bytes, 1, 0}, ownTensors_.get());
}

Status PreparedProgram::prepare(Tensors invariants) {
  std::vector<ScheduleEntry> schedule = program_->code->schedule;
  if (rank_->device().prefersGraphs())
    schedule.push_back({"the capture of a graph"});
  SHARDROUTE_TRY(agreeOnSchedule(*rank_, program_->code->mesh, schedule));
  auto prepareLocally = [&]() -> Status {
    if (invariants.size() != invariants_.size())
      return invalidArgument("prepare got ", counted(invariants.size(), "tensor"),
                             ", but the program has ",
                             counted(invariants_.size(), "invariant argument"));
    for (size_t given = 0; given < invariants.size(); ++given)
      SHARDROUTE_TRY(checkTensor("argument", invariants_[given], invariants[given],
                                 program_->arguments[invariants_[given]],
                                 rank_->device().location()));
    return allocate();
  };
  SHARDROUTE_TRY(rank_->agree("prepare", prepareLocally()));
  SHARDROUTE_TRY_VALUE(numbers, rank_->tradeWords("prepare", std::vector(rank_->size(), number_)));
  numberInWorld_ = numbers.front();
  SHARDROUTE_TRY(rank_->findNodes());

  return rank_->withFaultsAside([&] {
    Status outcome = rank_->communicator().setUp([&] {
      SHARDROUTE_TRY(reserveWindows());
      Status routed = routeInvariants(invariants);
      kept_.isPreparing = false;
      SHARDROUTE_TRY(routed);
      rank_->communicator().openLinks([&] { issueWithoutTensors(); });
      return allocateTallies();
    });
    return outcome.ok() && rank_->device().prefersGraphs() ? captureGraphs() : outcome;
  });
}

Status PreparedProgram::routeInvariants(Tensors invariants) {
  if (program_->code->prepare) {
    std::vector<void *> buffers;
    buffers.reserve(invariants_.size() + fixed_.state.size() + 1);
    for (size_t number : invariants_)
      buffers.push_back(
          fixed_.addressOf(invariants[buffers.size()], program_->arguments[number], number));
    buffers.insert(buffers.end(), fixed_.state.begin(), fixed_.state.end());
    buffers.push_back(workspace_->get());
    call(program_->code->prepare, buffers);
  }
  Status outcome = rank_->wait();
  // Without its routes, the rest of the preparation ran on filler.
  return kept_.routes.status().ok() ? outcome : kept_.routes.status();
}

void PreparedProgram::issueWithoutTensors() {
  kept_.gauges.setPaused(true);
  for (Function &function : functions_) {
    // No address is followed, so any will do.
    Frame frame = function.own;
    frame.bindOwn(ownLayout_, workspace_->get());
    kept_.isBackward = function.phase == Phase::Backward;
    call(function.entry, frame.buffers());
    function.tallies = kept_.visits.talliesUsed();
  }
  kept_.isBackward = false;
  kept_.gauges.setPaused(false);
}

// Ranks must capture together and replay together, and one whose tensors have moved has no way to
// tell the others within `run`. So the graph is captured once, here, on memory that never moves.
Status PreparedProgram::captureGraphs() {
  // Eager calls first, so that no kernel is loaded under capture. Whatever faults their zeros cause
  // are overwritten by `prepare`.
  zeroOwnTensors();
  for (const Function &function : functions_)
    rehearse(function);
  SHARDROUTE_TRY(rank_->communicator().drain());

  for (Function &function : functions_) {
    auto issue = [&] { function.graphTraffic = call(function.entry, function.own.buffers()); };
    SHARDROUTE_TRY_VALUE(graph, rank_->agree("prepare", rank_->device().capture(issue)));
    function.graph = std::move(graph);
  }
  return {};
}

Traffic PreparedProgram::call(EntryPoint entry, std::span<void *const> buffers) {
  const Code &code = *program_->code;
  rank_->communicator().assumeRanksPerNode(code.statesNodes ? code.ranksPerNode : 0);
  kept_.visits.restart();
  Traffic before = rank_->communicator().traffic();
  entry(contexts_.data(), buffers.data());
  Traffic after = rank_->communicator().traffic();
  return {after.collectives - before.collectives, after.bytesSent - before.bytesSent,
          after.networkBytesSent - before.networkBytesSent};
}

void PreparedProgram::rehearse(const Function &function) {
  kept_.gauges.setPaused(true);
  call(function.entry, function.own.buffers());
  kept_.gauges.setPaused(false);
}

void PreparedProgram::callOnOwnTensors(const Function &function, std::byte *residual) {
  std::byte *ownResidual = ownTensors_.get() + ownLayout_.residual;
  const CopyParams whole = CopyParams::contiguous(ownLayout_.bytes - ownLayout_.residual);
  if (residual && function.phase == Phase::Backward)
    rank_->device().copy(whole, ownResidual, residual);
  if (replays(function)) {
    Trace::Span span("graph");
    function.graph();
    rank_->communicator().countReplay(function.graphTraffic);
  } else {
    rehearse(function);
  }
  if (residual && function.phase == Phase::Forward)
    rank_->device().copy(whole, residual, ownResidual);
}

Status PreparedProgram::standIn(const Function &function, const Status &failure,
                                std::byte *residual) {
  // A graph goes on using its memory, so only an eager call can give it back.
  bool borrows = !ownTensors_ && !rank_->device().isCapturing();
  if (!ownTensors_)
    SHARDROUTE_TRY(allocateOwnTensors());
  rank_->deferFailure(failure);
  zeroOwnTensors();
  callOnOwnTensors(function, residual);
  if (borrows) {
    rank_->settle();
    ownTensors_.reset();
  }
  return rank_->health();
}

Status PreparedProgram::issueCall(Function &function, Status refusal, Tensors inputs,
                                  Tensors outputs, const ResidualMemory *memory,
                                  SumTarget stepping) {
  SHARDROUTE_TRY(rank_->health());
  Device &device = rank_->device();
  if (device.isCapturing()) {
    callersGraphs_.addCapture(device);
    if (memory)
      memory->graphs.addCapture(device);
  }
  std::byte *residual = memory ? memory->buffer.get() : nullptr;
  rank_->noteCall(2 * numberInWorld_ + (function.phase == Phase::Backward));
  kept_.isBackward = function.phase == Phase::Backward;
  if (refusal.ok())
    refusal = function.bound.bind(inputs, outputs, device.location());
  if (!refusal.ok()) {
    if (Status stoodIn = standIn(function, refusal, residual); !stoodIn.ok())
      rank_->communicator().abort(aborted(refusal.message(), "; then: ", stoodIn.message()));
    return refusal;
  }
  device.beginCall();
  if (replays(function)) {
    function.own.copyInputs(device, function.bound);
    callOnOwnTensors(function, residual);
    function.bound.copyOutputs(device, function.own);
    traffic_ = function.graphTraffic;
  } else {
    function.bound.bindResidual(residual);
    rank_->beginStep(stepping);
    traffic_ = call(function.entry, function.bound.buffers());
    rank_->endStep();
  }
  device.endCall();
  tallies_ = function.tallies;
  if (ExchangeLog *log = rank_->communicator().log(); log && !replays(function))
    rank_->communicator().abort(kept_.visits.readTallies(*rank_, tallies_, log).status());
  // Peers cannot see that this rank's device has failed, and would wait for it.
  rank_->communicator().abort(device.status());
  return rank_->health();
}

Status PreparedProgram::run(Tensors inputs, Tensors outputs) {
  if (!isSplit())
    return issueCall(functions_.front(), {}, inputs, outputs, nullptr);
  ++forwardCalls_;
  return issueCall(functions_.front(),
                   invalidArgument("run was called, but a program with split gradients has forward "
                                   "and backward instead"),
                   inputs, outputs, nullptr);
}

Status PreparedProgram::requireSplit(const char *step) const {
  if (isSplit())
    return {};
  return invalidArgument(step, " needs split gradients, but the program was compiled without "
                               "them, and has only run");
}

Result<Residual> PreparedProgram::makeResidual() {
  SHARDROUTE_TRY(requireSplit("a residual"));
  rank_->keptForGraphs().dropUnused();
  Result<Buffer> buffer = allocateForCode(residualBytes(*program_->code));
  SHARDROUTE_TRY(withContext("residual", buffer.status()));
  auto memory = std::make_unique<ResidualMemory>();
  memory->rank = rank_;
  memory->buffer = std::move(*buffer);
  memory->plan = number_;
  memory->endsAtOnce = endsAtOnce();
  return Residual(std::move(memory));
}

Status PreparedProgram::checkOwner(Phase phase, const ResidualMemory *residual) const {
  SHARDROUTE_TRY(requireSplit(nameOf(phase)));
  if (residual && residual->plan == number_)
    return {};
  return invalidArgument(nameOf(phase), " got ",
                         residual ? "the residual of another plan" : "an empty residual",
                         ", but needs one that this plan has made");
}

Status PreparedProgram::forward(Tensors inputs, Tensors outputs, ResidualMemory *residual) {
  ++forwardCalls_;
  if (Status refusal = checkOwner(Phase::Forward, residual); !refusal.ok())
    return issueCall(functions_.front(), refusal, inputs, outputs, nullptr);
  Status outcome = issueCall(functions_.front(), {}, inputs, outputs, residual);
  residual->forward = forwardCalls_;
  residual->isOfStandIn = !outcome.ok();
  return outcome;
}

Status PreparedProgram::backward(const ResidualMemory *residual, Tensors cotangents,
                                 Tensors gradients) {
  Status refusal = checkOwner(Phase::Backward, residual);
  if (!isSplit()) {
    // No peer can be in this call either.
    SHARDROUTE_TRY(rank_->health());
    rank_->deferFailure(refusal);
    return refusal;
  }
  if (refusal.ok() && residual->forward == 0)
    refusal = invalidArgument("backward got a new residual, but needs one that forward has filled");
  if (!refusal.ok())
    return issueCall(functions_.back(), refusal, cotangents, gradients, nullptr);
  if (residual->isOfStandIn)
    refusal = invalidArgument("backward got the residual of a forward that was refused, but needs "
                              "that of one that ran");
  rank_->noteResidual(residual->forward);
  return issueCall(functions_.back(), refusal, cotangents, gradients, residual);
}

} // namespace shardroute::runtime
