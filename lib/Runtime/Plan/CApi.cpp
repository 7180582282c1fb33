// The part of the C API that needs no compiler.

#include "shardroute/Runtime/Plan/CApiSupport.h"

struct shardroute_memory { // NOLINT(readability-identifier-naming): a C name.
  std::shared_ptr<void> data;
};

struct shardroute_plan { // NOLINT(readability-identifier-naming): a C name.
  shardroute::Plan plan;
};

struct shardroute_residual { // NOLINT(readability-identifier-naming): a C name.
  shardroute::Residual residual;
};

namespace shardroute::capi {
namespace {

/// Fills as much of a size-tagged struct as the caller has.
template <typename Info>
Status writeInfo(Info *target, Info value) {
  if (target->struct_size < sizeof(size_t))
    return invalidArgument("struct_size is ", target->struct_size,
                           ", but must be the sizeof of the "
                           "struct, which is ",
                           sizeof(Info), " in this release");
  value.struct_size = std::min(target->struct_size, sizeof(Info));
  std::memcpy(target, &value, value.struct_size);
  return {};
}

std::vector<std::vector<shardroute_spans>> spansOf(const std::vector<TensorInfo> &tensors) {
  static_assert(sizeof(Span) == sizeof(shardroute_span));
  std::vector<std::vector<shardroute_spans>> all(tensors.size());
  for (size_t number = 0; number < tensors.size(); ++number)
    for (const Spans &spans : tensors[number].spans)
      all[number].push_back(
          {reinterpret_cast<const shardroute_span *>(spans.data()), spans.size()});
  return all;
}

/// A null tensor then fails on every rank, as any wrong one does.
DLTensor orMissing(const DLTensor *tensor) {
  return tensor ? *tensor : DLTensor{nullptr, {kDLCPU, 0}};
}

template <auto Positions>
shardroute_error *writePositions(const shardroute_executable *executable, size_t number, size_t dim,
                                 int64_t *positions) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}}));
    SHARDROUTE_TRY_VALUE(found, (executable->executable.*Positions)(number, dim));
    SHARDROUTE_TRY(requireNonNull({{"positions", positions, found.size()}}));
    std::ranges::copy(found, positions);
    return {};
  });
}

Status describeTensor(const std::vector<TensorInfo> &tensors,
                      const std::vector<std::vector<shardroute_spans>> &spans, const char *role,
                      size_t number, shardroute_tensor_info *info) {
  if (number >= tensors.size())
    return invalidArgument("asked for ", role, " ", number, ", but the program has ",
                           counted(tensors.size(), role));
  const TensorInfo &tensor = tensors[number];
  return writeInfo(info,
                   {0, tensor.dtype, static_cast<int32_t>(tensor.shape.size()), tensor.shape.data(),
                    tensor.wholeShape.data(), spans[number].data(), tensor.present,
                    tensor.invariant, tensor.donated, tensor.donor, tensor.adjointOf});
}

} // namespace

shardroute_error *outOfMemory() {
  // Short enough to be stored within the string.
  static shardroute_error error{{StatusCode::OutOfMemory, "out of memory"}};
  return &error;
}

Status requireNonNull(std::initializer_list<Required> pointers) {
  for (const Required &required : pointers)
    if (required.missing)
      return invalidArgument(required.name, " is null, but must not be");
  return {};
}

Result<WorldOptions> readWorldOptions(const shardroute_world_options *given) {
  SHARDROUTE_TRY_VALUE(read, readOptions(given));
  WorldOptions options{.captureGraphs = read.capture_graphs != 0,
                       .shareMemory = read.private_memory == 0};
  if (read.timeout_ms != 0)
    options.timeout = std::chrono::milliseconds(read.timeout_ms);
  return options;
}

} // namespace shardroute::capi

using namespace shardroute;
using namespace shardroute::capi;

shardroute_executable::shardroute_executable(Executable executable)
    : executable(std::move(executable)), argumentSpans(spansOf(this->executable.arguments())),
      resultSpans(spansOf(this->executable.results())) {}

// NOLINTBEGIN(readability-identifier-naming): parameters are named as in the C header.

shardroute_code shardroute_error_code(const shardroute_error *error) {
  return error ? static_cast<shardroute_code>(error->status.code()) : SHARDROUTE_OK;
}

const char *shardroute_error_message(const shardroute_error *error) {
  return error ? error->status.message().c_str() : "";
}

void shardroute_error_free(shardroute_error *error) {
  if (error != outOfMemory())
    delete error;
}

shardroute_error *shardroute_thread_worlds_create(int ranks,
                                                  const shardroute_world_options *options,
                                                  shardroute_world **worlds) {
  return createWorlds(options, worlds,
                      [&](const WorldOptions &read) { return makeThreadWorlds(ranks, read); });
}

int shardroute_world_rank(const shardroute_world *world) {
  return world ? world->world.rank() : -1;
}

int shardroute_world_size(const shardroute_world *world) {
  return world ? world->world.size() : -1;
}

shardroute_error *shardroute_wait(shardroute_world *world) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"world", world}}));
    return world->world.wait();
  });
}

void shardroute_world_free(shardroute_world *world) { delete world; }

shardroute_error *shardroute_allocate(const shardroute_world *world, int64_t bytes,
                                      shardroute_memory **memory, void **data) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"world", world}, {"memory", memory}, {"data", data}}));
    SHARDROUTE_TRY_VALUE(allocated, world->world.allocate(bytes));
    *memory = new shardroute_memory{std::move(allocated)};
    *data = (*memory)->data.get();
    return {};
  });
}

void shardroute_memory_free(shardroute_memory *memory) { delete memory; }

shardroute_error *shardroute_load(shardroute_world *world, const shardroute_compiled *compiled,
                                  shardroute_executable **executable) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(
        requireNonNull({{"world", world}, {"compiled", compiled}, {"executable", executable}}));
    SHARDROUTE_TRY_VALUE(loaded, load(world->world, *compiled));
    *executable = new shardroute_executable{std::move(loaded)};
    return {};
  });
}

void shardroute_executable_free(shardroute_executable *executable) { delete executable; }

shardroute_error *shardroute_executable_describe(const shardroute_executable *executable,
                                                 shardroute_executable_info *info) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}, {"info", info}}));
    const Executable &self = executable->executable;
    return writeInfo(info,
                     {0, self.arguments().size(), self.results().size(), self.workspaceBytes(),
                      self.explain().c_str(), self.warnings().c_str(), self.residualBytes()});
  });
}

shardroute_error *shardroute_executable_argument(const shardroute_executable *executable,
                                                 size_t number, shardroute_tensor_info *info) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}, {"info", info}}));
    return describeTensor(executable->executable.arguments(), executable->argumentSpans, "argument",
                          number, info);
  });
}

shardroute_error *shardroute_executable_result(const shardroute_executable *executable,
                                               size_t number, shardroute_tensor_info *info) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}, {"info", info}}));
    return describeTensor(executable->executable.results(), executable->resultSpans, "result",
                          number, info);
  });
}

shardroute_error *shardroute_executable_argument_positions(const shardroute_executable *executable,
                                                           size_t number, size_t dim,
                                                           int64_t *positions) {
  return writePositions<&Executable::argumentPositions>(executable, number, dim, positions);
}

shardroute_error *shardroute_executable_result_positions(const shardroute_executable *executable,
                                                         size_t number, size_t dim,
                                                         int64_t *positions) {
  return writePositions<&Executable::resultPositions>(executable, number, dim, positions);
}

shardroute_error *shardroute_distribute(const shardroute_executable *executable, size_t argument,
                                        int root, const DLTensor *whole, const DLTensor *part) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}}));
    return executable->executable.distribute(argument, root, orMissing(whole), orMissing(part));
  });
}

shardroute_error *shardroute_assemble(const shardroute_executable *executable, size_t result,
                                      int root, const DLTensor *part, const DLTensor *whole) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}}));
    return executable->executable.assemble(result, root, orMissing(part), orMissing(whole));
  });
}

// A null list counts as an empty one, which then fails on every rank as any wrong count does.

shardroute_error *shardroute_prepare(const shardroute_executable *executable,
                                     const DLTensor *invariants, size_t invariant_count,
                                     shardroute_plan **plan) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"executable", executable}, {"plan", plan}}));
    SHARDROUTE_TRY_VALUE(
        made, executable->executable.prepare({invariants, invariants ? invariant_count : 0}));
    *plan = new shardroute_plan{std::move(made)};
    return {};
  });
}

shardroute_error *shardroute_run(shardroute_plan *plan, const DLTensor *inputs, size_t input_count,
                                 const DLTensor *outputs, size_t output_count) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"plan", plan}}));
    return plan->plan.run({inputs, inputs ? input_count : 0},
                          {outputs, outputs ? output_count : 0});
  });
}

shardroute_error *shardroute_residual_create(const shardroute_plan *plan,
                                             shardroute_residual **residual) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"plan", plan}, {"residual", residual}}));
    SHARDROUTE_TRY_VALUE(made, plan->plan.makeResidual());
    *residual = new shardroute_residual{std::move(made)};
    return {};
  });
}

// Likewise, a null residual counts as an empty one.

shardroute_error *shardroute_forward(shardroute_plan *plan, const DLTensor *inputs,
                                     size_t input_count, const DLTensor *outputs,
                                     size_t output_count, shardroute_residual *residual) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"plan", plan}}));
    Residual empty;
    return plan->plan.forward({inputs, inputs ? input_count : 0},
                              {outputs, outputs ? output_count : 0},
                              residual ? residual->residual : empty);
  });
}

shardroute_error *shardroute_backward(shardroute_plan *plan, const shardroute_residual *residual,
                                      const DLTensor *cotangents, size_t cotangent_count,
                                      const DLTensor *gradients, size_t gradient_count) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"plan", plan}}));
    const Residual empty;
    return plan->plan.backward(residual ? residual->residual : empty,
                               {cotangents, cotangents ? cotangent_count : 0},
                               {gradients, gradients ? gradient_count : 0});
  });
}

void shardroute_residual_free(shardroute_residual *residual) { delete residual; }

shardroute_error *shardroute_plan_traffic(const shardroute_plan *plan, int64_t *collectives,
                                          int64_t *bytes_sent) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(
        requireNonNull({{"plan", plan}, {"collectives", collectives}, {"bytes_sent", bytes_sent}}));
    *collectives = plan->plan.traffic().collectives;
    *bytes_sent = plan->plan.traffic().bytesSent;
    return {};
  });
}

shardroute_error *shardroute_plan_describe(const shardroute_plan *plan,
                                           shardroute_plan_info *info) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"plan", plan}, {"info", info}}));
    SHARDROUTE_TRY_VALUE(use, plan->plan.bucketUse());
    return writeInfo(info, {0, plan->plan.workspaceBytes(), use.needed, use.capacity, use.factor});
  });
}

void shardroute_plan_free(shardroute_plan *plan) { delete plan; }

// NOLINTEND(readability-identifier-naming)
