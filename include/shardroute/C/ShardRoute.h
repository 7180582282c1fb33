/* The C API. It mirrors the C++ one, whose headers say what each step promises. */
#ifndef SHARDROUTE_C_SHARDROUTE_H
#define SHARDROUTE_C_SHARDROUTE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Functions that can fail return null on success, and otherwise an error that the caller frees.
 * Handles may be freed in any order, and freeing null does nothing. */
typedef struct shardroute_error shardroute_error;
typedef struct shardroute_world shardroute_world;
typedef struct shardroute_memory shardroute_memory;
typedef struct shardroute_program shardroute_program;
typedef struct shardroute_compiled shardroute_compiled;
typedef struct shardroute_executable shardroute_executable;
typedef struct shardroute_plan shardroute_plan;
typedef struct shardroute_residual shardroute_residual;

typedef enum {
  SHARDROUTE_OK = 0,
  SHARDROUTE_INVALID_ARGUMENT = 1,
  SHARDROUTE_OUT_OF_RANGE = 2,
  SHARDROUTE_OUT_OF_MEMORY = 3,
  SHARDROUTE_UNAVAILABLE = 4,
  SHARDROUTE_ABORTED = 5,
  SHARDROUTE_CAPACITY_EXCEEDED = 6
} shardroute_code;

shardroute_code shardroute_error_code(const shardroute_error *error);
/* Valid until the error is freed. */
const char *shardroute_error_message(const shardroute_error *error);
void shardroute_error_free(shardroute_error *error);

/* A struct with `struct_size` may grow in later releases. Set that field to the struct's `sizeof`.
 * Zero in any other field of an options struct, or null for all of it, asks for the default. */
typedef struct {
  size_t struct_size;
  int64_t timeout_ms;
  int64_t capture_graphs;
  /* Nonzero keeps MPI ranks from sharing memory. */
  int64_t private_memory;
} shardroute_world_options;

/* Writes one world for each of `ranks` threads to `worlds`. */
shardroute_error *shardroute_thread_worlds_create(int ranks,
                                                  const shardroute_world_options *options,
                                                  shardroute_world **worlds);
/* These give -1 for null. */
int shardroute_world_rank(const shardroute_world *world);
int shardroute_world_size(const shardroute_world *world);
/* Collective. */
shardroute_error *shardroute_wait(shardroute_world *world);
void shardroute_world_free(shardroute_world *world);

/* Writes to `data` the address of memory on the world's device, which peers can read in place where
 * the backend allows. It is valid until `memory` is freed. Neither call is collective. */
shardroute_error *shardroute_allocate(const shardroute_world *world, int64_t bytes,
                                      shardroute_memory **memory, void **data);
void shardroute_memory_free(shardroute_memory *memory);

/* `name` and `entry` may be null. */
shardroute_error *shardroute_program_parse(const char *text, size_t length, const char *name,
                                           const char *entry, shardroute_program **program);
void shardroute_program_free(shardroute_program *program);

typedef struct {
  const int64_t *extents;
  int32_t ndim;
  /* Nonzero if this is the shape of the whole tensor, and zero if it is that of this rank's part.
   */
  int32_t is_whole;
} shardroute_shape;

typedef enum {
  SHARDROUTE_GRADIENTS_NONE = 0,
  SHARDROUTE_GRADIENTS_JOINT = 1,
  SHARDROUTE_GRADIENTS_SPLIT = 2
} shardroute_gradients;

typedef struct {
  size_t struct_size;
  const char *strategy;
  /* 64 or 32: the float type in which f32 is summed. */
  int64_t accumulator_bits;
  double capacity_factor;
  /* In bytes. */
  int64_t workspace_limit;
  /* Nonzero promises that all tensors given to `shardroute_run` come from `shardroute_allocate`. */
  int64_t shared_tensors;
  /* A `shardroute_gradients`. */
  int64_t gradients;
  /* Nonzero makes it an error to assemble a tensor for an op that cannot be cut. */
  int64_t no_implicit_gather;
  /* Takes every so many ranks for a node, in place of the nodes that the world has found. */
  int64_t ranks_per_node;
} shardroute_compile_options;

/* Collective. */
shardroute_error *shardroute_compile(shardroute_world *world, const shardroute_program *program,
                                     const shardroute_shape *shapes, size_t shape_count,
                                     const shardroute_compile_options *options,
                                     shardroute_executable **executable);
/* Collective. `compiled` is declared in a header that `shard-run --emit-object` has written. */
shardroute_error *shardroute_load(shardroute_world *world, const shardroute_compiled *compiled,
                                  shardroute_executable **executable);
void shardroute_executable_free(shardroute_executable *executable);

typedef struct {
  int64_t start;
  int64_t size;
} shardroute_span;

typedef struct {
  const shardroute_span *items;
  size_t count;
} shardroute_spans;

/* Pointers in these two structs are valid until the executable is freed. */
typedef struct {
  size_t struct_size;
  size_t argument_count;
  size_t result_count;
  int64_t workspace_bytes;
  const char *explanation;
  const char *warnings;
  int64_t residual_bytes;
} shardroute_executable_info;

typedef struct {
  size_t struct_size;
  DLDataType dtype;
  int32_t ndim;
  const int64_t *shape;
  const int64_t *whole_shape;
  /* For each dimension, the positions of the whole that the local tensor holds. A hashed one
   * has none; see `shardroute_executable_argument_positions`. */
  const shardroute_spans *spans;
  /* Zero on a rank that `root` leaves out, which passes a zeroed DLTensor in its place. */
  int64_t present;
  int32_t invariant;
  int32_t donated;
  int64_t donor;
  int64_t adjoint_of;
} shardroute_tensor_info;

shardroute_error *shardroute_executable_describe(const shardroute_executable *executable,
                                                 shardroute_executable_info *info);
shardroute_error *shardroute_executable_argument(const shardroute_executable *executable,
                                                 size_t number, shardroute_tensor_info *info);
shardroute_error *shardroute_executable_result(const shardroute_executable *executable,
                                               size_t number, shardroute_tensor_info *info);

/* Writes the position in the whole of each of the `shape[dim]` that this rank holds of a dimension.
 */
shardroute_error *shardroute_executable_argument_positions(const shardroute_executable *executable,
                                                           size_t number, size_t dim,
                                                           int64_t *positions);
shardroute_error *shardroute_executable_result_positions(const shardroute_executable *executable,
                                                         size_t number, size_t dim,
                                                         int64_t *positions);

/* Collective. `whole` may be null but on `root`, and `part` where it is absent. */
shardroute_error *shardroute_distribute(const shardroute_executable *executable, size_t argument,
                                        int root, const DLTensor *whole, const DLTensor *part);
shardroute_error *shardroute_assemble(const shardroute_executable *executable, size_t result,
                                      int root, const DLTensor *part, const DLTensor *whole);

/* Collective. */
shardroute_error *shardroute_prepare(const shardroute_executable *executable,
                                     const DLTensor *invariants, size_t invariant_count,
                                     shardroute_plan **plan);
/* Collective. */
shardroute_error *shardroute_run(shardroute_plan *plan, const DLTensor *inputs, size_t input_count,
                                 const DLTensor *outputs, size_t output_count);

/* For a plan with `SHARDROUTE_GRADIENTS_SPLIT`. Only forward and backward are collective. */
shardroute_error *shardroute_residual_create(const shardroute_plan *plan,
                                             shardroute_residual **residual);
shardroute_error *shardroute_forward(shardroute_plan *plan, const DLTensor *inputs,
                                     size_t input_count, const DLTensor *outputs,
                                     size_t output_count, shardroute_residual *residual);
shardroute_error *shardroute_backward(shardroute_plan *plan, const shardroute_residual *residual,
                                      const DLTensor *cotangents, size_t cotangent_count,
                                      const DLTensor *gradients, size_t gradient_count);
void shardroute_residual_free(shardroute_residual *residual);

/* What this rank moved in the latest call. */
shardroute_error *shardroute_plan_traffic(const shardroute_plan *plan, int64_t *collectives,
                                          int64_t *bytes_sent);

typedef struct {
  size_t struct_size;
  /* With planned routes. */
  int64_t workspace_bytes;
  /* How full this rank's buckets have been; see `BucketUse`. */
  int64_t fullest_bucket;
  int64_t bucket_capacity;
  double capacity_factor_needed;
} shardroute_plan_info;

/* Waits for the device. */
shardroute_error *shardroute_plan_describe(const shardroute_plan *plan, shardroute_plan_info *info);
void shardroute_plan_free(shardroute_plan *plan);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
