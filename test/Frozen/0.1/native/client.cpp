// Uses each name of the C++ API. It runs where no GPU is visible.
#include "gather.h"

#include <shardroute/Compile.h>
#include <shardroute/Executable.h>
#include <shardroute/Span.h>
#include <shardroute/Status.h>
#include <shardroute/World.h>
#ifdef WITH_MPI
#include <shardroute/MPI.h>
#endif
#ifdef WITH_CUDA
#include <shardroute/CUDA.h>
#endif
#ifdef WITH_CUDA_OVER_MPI
#include <shardroute/CUDAOverMPI.h>
#endif

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <utility>

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) expectOk(call, __LINE__)

namespace sr = shardroute;

namespace {

static_assert(static_cast<int>(sr::StatusCode::OutOfMemory) == SHARDROUTE_OUT_OF_MEMORY &&
              static_cast<int>(sr::StatusCode::Aborted) == SHARDROUTE_ABORTED &&
              static_cast<int>(sr::StatusCode::CapacityExceeded) == SHARDROUTE_CAPACITY_EXCEEDED &&
              static_cast<int>(sr::Gradients::Joint) == SHARDROUTE_GRADIENTS_JOINT);

constexpr const char *text = R"(
  shard.mesh @m [x = ?]
  #rows = #shard.sharding<@m, [shard(0)]>
  func.func @lookup(%table: tensor<?x2xf32> {shard.sharding = #rows},
                    %ids: tensor<?xi64> {shard.sharding = #rows}) -> tensor<?x2xf32> {
    %rows = shard.getitem %table[%ids] : tensor<?x2xf32>, tensor<?xi64> -> tensor<?x2xf32>
    return %rows : tensor<?x2xf32>
  })";

using Part = std::array<float, 4>;
using Whole = std::array<float, 8>;
using Ids = std::array<int64_t, 2>;
constexpr std::array<Part, 2> tables = {{{0, 1, 2, 3}, {4, 5, 6, 7}}};
constexpr std::array<Ids, 2> allIds = {{{3, 2}, {-1, 1}}};
constexpr std::array<Part, 2> allRows = {{{6, 7, 4, 5}, {6, 7, 2, 3}}};
std::array<int64_t, 2> wholeShape = {4, 2}, partShape = {2, 2};

void expect(bool holds, int line, const char *what) {
  if (holds)
    return;
  std::fprintf(stderr, "client.cpp:%d: %s\n", line, what);
  std::_Exit(1);
}

void expectOk(const sr::Status &status, int line) {
  expect(status.ok(), line, status.message().c_str());
}

template <typename T>
T expectOk(sr::Result<T> result, int line) {
  expect(result.ok(), line, result.status().message().c_str());
  return *std::move(result);
}

DLTensor view(Whole &data) {
  return {data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, wholeShape.data(), nullptr, 0};
}

DLTensor view(Part &data) {
  return {data.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, partShape.data(), nullptr, 0};
}

DLTensor view(Ids &data) {
  return {data.data(), {kDLCPU, 0}, 1, {kDLInt, 64, 1}, partShape.data(), nullptr, 0};
}

void runTheStoredObject(sr::World &world) {
  Part table = tables.at(world.rank()), rows{};
  Ids ids = allIds.at(world.rank());
  const shardroute_compiled &compiled = gather_program;
  const sr::Executable executable = OK(sr::load(world, compiled));
  sr::Plan plan = OK(executable.prepare(std::array{view(ids)}));
  OK(plan.run(std::array{view(table)}, std::array{view(rows)}));
  OK(world.wait());
  EXPECT(rows == allRows.at(world.rank()));
}

void checkDescriptions(const sr::Executable &executable, int64_t rank) {
  EXPECT(executable.arguments().size() == 3 && executable.results().size() == 2);
  EXPECT(executable.workspaceBytes() >= 0 && executable.residualBytes() > 0);
  EXPECT(!executable.explain().empty() && executable.warnings().empty());
  const sr::TensorInfo &table = executable.arguments()[0], &gradient = executable.results()[1];
  EXPECT(table.dtype.code == kDLFloat && table.shape[0] == 2 && table.wholeShape[0] == 4);
  const sr::Span span{.start = 2 * rank, .size = 2};
  EXPECT(table.spans[0] == sr::Spans{span} && span.end() == 2 * rank + 2);
  EXPECT(table.present && !table.invariant && !table.donated && table.adjointOf == -1);
  EXPECT(gradient.donor == -1 && gradient.adjointOf == 0);
}

void train(sr::World &world, const sr::Program &program) {
  const sr::CompileOptions options{.strategy = "bucketed",
                                   .accumulator = sr::Accumulator::F32,
                                   .capacityFactor = 2,
                                   .workspaceLimit = 1 << 24,
                                   .sharedTensors = true,
                                   .gradients = sr::Gradients::Split,
                                   .noImplicitGather = true};
  const std::array shapes = {sr::ArgumentShape::whole({4, 2}), sr::ArgumentShape::local({2})};
  EXPECT(shapes[0].isWhole && shapes[1].extents[0] == 2);
  EXPECT(sr::compile(world, program, {}).status().code() == sr::StatusCode::InvalidArgument);
  const sr::Executable executable = OK(sr::compile(world, program, shapes, options));
  checkDescriptions(executable, world.rank());

  struct Tensors {
    Part table, rows, gradient;
    Ids ids;
  };
  const std::shared_ptr<void> memory = OK(world.allocate(sizeof(Tensors)));
  Tensors &own = *new (memory.get()) Tensors{{}, {}, {}, allIds.at(world.rank())};
  Whole whole = {0, 1, 2, 3, 4, 5, 6, 7};
  OK(executable.distribute(0, 1, view(whole), view(own.table)));

  sr::Plan plan = OK(executable.prepare());
  sr::Residual residual;
  residual = OK(plan.makeResidual());
  const std::array inputs = {view(own.table), view(own.ids)};
  OK(plan.forward(inputs, std::array{view(own.rows)}, residual));
  OK(plan.backward(residual, std::array{view(own.rows)}, std::array{view(own.gradient)}));
  OK(world.wait());
  EXPECT(own.rows == allRows.at(world.rank()));
  OK(executable.assemble(1, 0, view(own.gradient), view(whole)));
  EXPECT((world.rank() > 0 || whole == Whole{0, 0, 2, 3, 4, 5, 12, 14}));

  const sr::Traffic traffic = plan.traffic();
  const sr::BucketUse use = OK(plan.bucketUse());
  EXPECT(traffic.collectives > 0 && traffic.bytesSent > 0 && plan.workspaceBytes() >= 0);
  EXPECT(use.needed <= use.capacity && use.factor > 0);

  own.ids[0] = 4;
  OK(plan.forward(inputs, std::array{view(own.rows)}, residual));
  EXPECT(world.wait().code() == sr::StatusCode::OutOfRange);
}

void makeOtherWorlds([[maybe_unused]] const sr::WorldOptions &options) {
#ifdef WITH_CUDA
  EXPECT(sr::makeCudaThreadWorlds(1, options).status().code() == sr::StatusCode::Unavailable);
  EXPECT(!sr::makeCudaWorld(ncclComm_t{}, cudaStream_t{}, options).ok());
  EXPECT(!sr::cudaStreamOf(sr::makeThreadWorlds(1)->front()).ok());
#endif
#ifdef WITH_MPI
  MPI_Init(nullptr, nullptr);
  OK(OK(sr::makeMpiWorld(MPI_COMM_WORLD, options)).wait());
#ifdef WITH_CUDA_OVER_MPI
  EXPECT(!sr::makeCudaMpiWorld(MPI_COMM_WORLD, options).ok());
#endif
  MPI_Finalize();
#endif
}

} // namespace

int main() try {
  const sr::CompileOptions defaults;
  EXPECT(defaults.strategy == "auto" && defaults.accumulator == sr::Accumulator::F64 &&
         defaults.gradients == sr::Gradients::None);
  EXPECT(sr::Status().code() == sr::StatusCode::Ok);
  EXPECT(!sr::Result<int>(sr::Status(sr::StatusCode::Unavailable, "no")).ok());
  EXPECT(!sr::Program::parse("not a program").ok());

  const sr::Program program = OK(sr::Program::parse(text, "lookup.mlir", "lookup"));
  const sr::WorldOptions options{
      .timeout = std::chrono::seconds(60), .captureGraphs = false, .shareMemory = false};
  OK(sr::runOnThreads(OK(sr::makeThreadWorlds(GATHER_RANKS, options)), [&](sr::World &world) {
    EXPECT(world.size() == 2 && world.device().device_type == kDLCPU);
    runTheStoredObject(world);
    train(world, program);
    return sr::Status();
  }));
  makeOtherWorlds(options);
} catch (...) {
  return 1;
}
