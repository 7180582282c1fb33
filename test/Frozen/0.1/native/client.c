/* Uses each name of the C API. It runs where no GPU is visible. */
#include "gather.h"

#include <shardroute/C/ShardRoute.h>
#ifdef WITH_MPI
#include <shardroute/C/MPI.h>
#endif
#ifdef WITH_CUDA
#include <shardroute/C/CUDA.h>
#endif
#ifdef WITH_CUDA_OVER_MPI
#include <shardroute/C/CUDAOverMPI.h>
#endif

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) expectCode(call, SHARDROUTE_OK, __LINE__)
#define FAILS(call, code) expectCode(call, code, __LINE__)

/* Bindings in other languages repeat these numbers. */
_Static_assert(SHARDROUTE_OK == 0 && SHARDROUTE_INVALID_ARGUMENT == 1 &&
                   SHARDROUTE_OUT_OF_RANGE == 2 && SHARDROUTE_OUT_OF_MEMORY == 3 &&
                   SHARDROUTE_UNAVAILABLE == 4 && SHARDROUTE_ABORTED == 5 &&
                   SHARDROUTE_CAPACITY_EXCEEDED == 6,
               "codes keep their values");
_Static_assert(SHARDROUTE_GRADIENTS_NONE == 0 && SHARDROUTE_GRADIENTS_JOINT == 1 &&
                   SHARDROUTE_GRADIENTS_SPLIT == 2,
               "kinds of gradients keep their values");
_Static_assert(offsetof(shardroute_world_options, private_memory) == 24 &&
                   offsetof(shardroute_compile_options, no_implicit_gather) == 56 &&
                   offsetof(shardroute_executable_info, residual_bytes) == 48 &&
                   offsetof(shardroute_tensor_info, adjoint_of) == 64 &&
                   offsetof(shardroute_plan_info, capacity_factor_needed) == 32,
               "structs grow only at their ends");
_Static_assert(sizeof(shardroute_shape) == 16 && sizeof(shardroute_span) == 16 &&
                   sizeof(shardroute_spans) == 16,
               "the items of arrays never grow");

static const char text[] =
    "shard.mesh @m [x = ?]\n"
    "#rows = #shard.sharding<@m, [shard(0)]>\n"
    "func.func @lookup(%table: tensor<?x2xf32> {shard.sharding = #rows},\n"
    "                  %ids: tensor<?xi64> {shard.sharding = #rows}) -> tensor<?x2xf32> {\n"
    "  %rows = shard.getitem %table[%ids] : tensor<?x2xf32>, tensor<?xi64> -> tensor<?x2xf32>\n"
    "  return %rows : tensor<?x2xf32>\n"
    "}";

static shardroute_program *program;
static int64_t wholeShape[] = {4, 2}, partShape[] = {2, 2};
static float wholeTable[4][2] = {{0, 1}, {2, 3}, {4, 5}, {6, 7}};
static int64_t allIds[2][2] = {{3, 2}, {-1, 1}};
static const shardroute_world_options worldOptions = {.struct_size = sizeof worldOptions,
                                                      .timeout_ms = 60000,
                                                      .capture_graphs = 0,
                                                      .private_memory = 1};

static void expect(int holds, int line, const char *what) {
  if (holds)
    return;
  fprintf(stderr, "client.c:%d: %s\n", line, what);
  _Exit(1);
}

static void expectCode(shardroute_error *error, shardroute_code code, int line) {
  expect(shardroute_error_code(error) == code, line, shardroute_error_message(error));
  shardroute_error_free(error);
}

static DLTensor floats(void *data, int64_t *shape) {
  return (DLTensor){data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
}

static DLTensor positions(int64_t *data) {
  return (DLTensor){data, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, partShape, NULL, 0};
}

static void checkRows(float rows[2][2], int rank) {
  for (int row = 0; row < 2; ++row)
    for (int column = 0; column < 2; ++column)
      EXPECT(rows[row][column] == wholeTable[(allIds[rank][row] + 4) % 4][column]);
}

static void runTheStoredObject(shardroute_world *world, int rank) {
  const shardroute_compiled *compiled = &gather_program;
  shardroute_executable *executable;
  shardroute_plan *plan;
  float rows[2][2];
  DLTensor table = floats(wholeTable[rank == 0 ? 0 : 2], partShape), ids = positions(allIds[rank]);
  DLTensor output = floats(rows, partShape);
  OK(shardroute_load(world, compiled, &executable));
  OK(shardroute_prepare(executable, &ids, 1, &plan));
  OK(shardroute_run(plan, &table, 1, &output, 1));
  OK(shardroute_wait(world));
  checkRows(rows, rank);
  shardroute_plan_free(plan);
  shardroute_executable_free(executable);
}

static void checkDescriptions(const shardroute_executable *executable, int64_t rank) {
  shardroute_executable_info whole = {.struct_size = sizeof whole};
  OK(shardroute_executable_describe(executable, &whole));
  EXPECT(whole.argument_count == 3 && whole.result_count == 2);
  EXPECT(whole.workspace_bytes >= 0 && whole.residual_bytes > 0);
  EXPECT(strlen(whole.explanation) > 0 && strlen(whole.warnings) == 0);

  shardroute_tensor_info info = {.struct_size = sizeof info};
  OK(shardroute_executable_argument(executable, 0, &info));
  EXPECT(info.dtype.code == kDLFloat && info.ndim == 2);
  EXPECT(info.shape[0] == 2 && info.whole_shape[0] == 4);
  const shardroute_spans spans = info.spans[0];
  const shardroute_span span = spans.items[0];
  EXPECT(spans.count == 1 && span.start == 2 * rank && span.size == 2);
  EXPECT(info.present && !info.invariant && !info.donated && info.adjoint_of == -1);
  OK(shardroute_executable_result(executable, 1, &info));
  EXPECT(info.donor == -1 && info.adjoint_of == 0);

  /* A caller with a shorter struct gets only what that has room for. */
  info.struct_size = offsetof(shardroute_tensor_info, adjoint_of);
  info.adjoint_of = 77;
  OK(shardroute_executable_result(executable, 1, &info));
  EXPECT(info.adjoint_of == 77);
}

static void train(shardroute_world *world, int rank) {
  const shardroute_gradients gradients = SHARDROUTE_GRADIENTS_SPLIT;
  /* The size of this release, as a program that was compiled with its header gives it. */
  const shardroute_compile_options options = {.struct_size = 64,
                                              .strategy = "bucketed",
                                              .accumulator_bits = 32,
                                              .capacity_factor = 2,
                                              .workspace_limit = 1 << 24,
                                              .shared_tensors = 1,
                                              .gradients = gradients,
                                              .no_implicit_gather = 1};
  const shardroute_shape shapes[] = {{.extents = wholeShape, .ndim = 2, .is_whole = 1},
                                     {partShape, 1, 0}};
  shardroute_executable *executable;
  OK(shardroute_compile(world, program, shapes, 2, &options, &executable));
  checkDescriptions(executable, rank);

  struct {
    float table[2][2], rows[2][2], gradient[2][2];
    int64_t ids[2];
  } *own;
  shardroute_memory *memory;
  void *data;
  OK(shardroute_allocate(world, sizeof *own, &memory, &data));
  own = data;
  own->ids[0] = allIds[rank][0];
  own->ids[1] = allIds[rank][1];
  DLTensor inputs[] = {floats(own->table, partShape), positions(own->ids)};
  DLTensor rows = floats(own->rows, partShape), gradient = floats(own->gradient, partShape);
  DLTensor whole = floats(wholeTable, wholeShape);
  OK(shardroute_distribute(executable, 0, 1, rank == 1 ? &whole : NULL, &inputs[0]));

  shardroute_plan *plan;
  shardroute_residual *residual;
  OK(shardroute_prepare(executable, NULL, 0, &plan));
  OK(shardroute_residual_create(plan, &residual));
  OK(shardroute_forward(plan, inputs, 2, &rows, 1, residual));
  OK(shardroute_backward(plan, residual, &rows, 1, &gradient, 1));
  OK(shardroute_wait(world));
  checkRows(own->rows, rank);

  float sums[4][2];
  whole = floats(sums, wholeShape);
  OK(shardroute_assemble(executable, 1, 0, &gradient, rank == 0 ? &whole : NULL));
  EXPECT(rank > 0 || (sums[0][1] == 0 && sums[1][1] == 3 && sums[2][1] == 5 && sums[3][1] == 14));

  int64_t collectives, bytesSent;
  shardroute_plan_info info = {.struct_size = sizeof info};
  OK(shardroute_plan_traffic(plan, &collectives, &bytesSent));
  OK(shardroute_plan_describe(plan, &info));
  EXPECT(collectives > 0 && bytesSent > 0 && info.workspace_bytes >= 0);
  EXPECT(info.fullest_bucket <= info.bucket_capacity && info.capacity_factor_needed > 0);

  own->ids[0] = 4;
  OK(shardroute_forward(plan, inputs, 2, &rows, 1, residual));
  FAILS(shardroute_wait(world), SHARDROUTE_OUT_OF_RANGE);

  shardroute_residual_free(residual);
  shardroute_plan_free(plan);
  shardroute_memory_free(memory);
  shardroute_executable_free(executable);
}

static int runRank(void *world) {
  EXPECT(shardroute_world_size(world) == 2);
  runTheStoredObject(world, shardroute_world_rank(world));
  train(world, shardroute_world_rank(world));
  return 0;
}

static void makeOtherWorlds(void) {
  shardroute_world *world;
#ifdef WITH_CUDA
  cudaStream_t stream = NULL;
  FAILS(shardroute_cuda_thread_worlds_create(1, &worldOptions, &world), SHARDROUTE_UNAVAILABLE);
  shardroute_error *error = shardroute_cuda_world_create(NULL, stream, NULL, &world);
  EXPECT(error != NULL);
  shardroute_error_free(error);
  FAILS(shardroute_cuda_stream(NULL, &stream), SHARDROUTE_INVALID_ARGUMENT);
#endif
#ifdef WITH_MPI
  MPI_Init(NULL, NULL);
  OK(shardroute_mpi_world_create(MPI_COMM_WORLD, &worldOptions, &world));
  OK(shardroute_wait(world));
  shardroute_world_free(world);
#ifdef WITH_CUDA_OVER_MPI
  FAILS(shardroute_cuda_mpi_world_create(MPI_COMM_WORLD, NULL, &world), SHARDROUTE_UNAVAILABLE);
#endif
  MPI_Finalize();
#endif
  FAILS(shardroute_thread_worlds_create(0, NULL, &world), SHARDROUTE_INVALID_ARGUMENT);
}

int main(void) {
  shardroute_world *worlds[GATHER_RANKS];
  thrd_t threads[GATHER_RANKS];
  OK(shardroute_program_parse(text, strlen(text), "lookup.mlir", "lookup", &program));
  OK(shardroute_thread_worlds_create(GATHER_RANKS, &worldOptions, worlds));
  for (int rank = 0; rank < GATHER_RANKS; ++rank)
    EXPECT(thrd_create(&threads[rank], runRank, worlds[rank]) == thrd_success);
  for (int rank = 0; rank < GATHER_RANKS; ++rank)
    EXPECT(thrd_join(threads[rank], NULL) == thrd_success);
  for (int rank = 0; rank < GATHER_RANKS; ++rank)
    shardroute_world_free(worlds[rank]);
  shardroute_program_free(program);
  makeOtherWorlds();
  return 0;
}
