/* Prints the first element of rows 2 and 0 of a table. */
#include "gather.h"

#include <stdio.h>
#include <stdlib.h>

static void require(shardroute_error *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", shardroute_error_message(error));
  exit(1);
}

int main(void) {
  float table[3][4] = {{10}, {11}, {12}}, rows[2][4];
  int64_t index[] = {2, 0}, table_shape[] = {3, 4}, rows_shape[] = {2, 4};
  const DLDevice cpu = {kDLCPU, 0};
  const DLDataType f32 = {kDLFloat, 32, 1}, i64 = {kDLInt, 64, 1};
  const DLTensor inputs[] = {{table, cpu, 2, f32, table_shape}, {index, cpu, 1, i64, rows_shape}};
  const DLTensor output = {rows, cpu, 2, f32, rows_shape};

  shardroute_world *world;
  shardroute_executable *executable;
  shardroute_plan *plan;
  require(shardroute_thread_worlds_create(GATHER_RANKS, NULL, &world));
  require(shardroute_load(world, &gather_program, &executable));
  require(shardroute_prepare(executable, NULL, 0, &plan));
  require(shardroute_run(plan, inputs, 2, &output, 1));
  require(shardroute_wait(world));
  printf("%g %g\n", rows[0][0], rows[1][0]);
  shardroute_plan_free(plan);
  shardroute_executable_free(executable);
  shardroute_world_free(world);
  return 0;
}
