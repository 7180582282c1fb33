// The part of the C API that compiles.

#include "shardroute/Compile.h"
#include "shardroute/Runtime/Plan/CApiSupport.h"
#include "shardroute/Runtime/World/Rank.h"

using namespace shardroute;
using namespace shardroute::capi;

// NOLINTBEGIN(readability-identifier-naming): these are named as in the C header.

struct shardroute_program {
  Program program;
};

namespace {

Status readCompileOptions(const shardroute_compile_options *given, CompileOptions &options) {
  SHARDROUTE_TRY_VALUE(read, readOptions(given));
  if (read.strategy)
    options.strategy = read.strategy;
  if (read.capacity_factor != 0)
    options.capacityFactor = read.capacity_factor;
  if (read.workspace_limit != 0)
    options.workspaceLimit = read.workspace_limit;
  if (read.ranks_per_node != 0)
    options.ranksPerNode = read.ranks_per_node;
  options.sharedTensors = read.shared_tensors != 0;
  options.noImplicitGather = read.no_implicit_gather != 0;
  if (read.gradients < SHARDROUTE_GRADIENTS_NONE || read.gradients > SHARDROUTE_GRADIENTS_SPLIT)
    return invalidArgument("gradients is ", read.gradients, ", but must be 0, 1 or 2");
  options.gradients = static_cast<Gradients>(read.gradients);
  if (read.accumulator_bits == 32)
    options.accumulator = Accumulator::F32;
  else if (read.accumulator_bits != 0 && read.accumulator_bits != 64)
    return invalidArgument("accumulator_bits is ", read.accumulator_bits, ", but must be 64 or 32");
  return {};
}

Status readShapes(std::span<const shardroute_shape> given, std::vector<ArgumentShape> &shapes) {
  for (const shardroute_shape &shape : given) {
    if (shape.ndim < 0)
      return invalidArgument("a shape's ndim is ", shape.ndim, ", but must not be negative");
    SHARDROUTE_TRY(requireNonNull({{"extents", shape.extents, static_cast<size_t>(shape.ndim)}}));
    shapes.push_back({{shape.extents, shape.extents + shape.ndim}, shape.is_whole != 0});
  }
  return {};
}

} // namespace

shardroute_error *shardroute_program_parse(const char *text, size_t length, const char *name,
                                           const char *entry, shardroute_program **program) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"text", text}, {"program", program}}));
    SHARDROUTE_TRY_VALUE(
        parsed, Program::parse({text, length}, name ? name : "program", entry ? entry : ""));
    *program = new shardroute_program{std::move(parsed)};
    return {};
  });
}

void shardroute_program_free(shardroute_program *program) { delete program; }

shardroute_error *shardroute_compile(shardroute_world *world, const shardroute_program *program,
                                     const shardroute_shape *shapes, size_t shape_count,
                                     const shardroute_compile_options *options,
                                     shardroute_executable **executable) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"world", world}}));
    CompileOptions compileOptions;
    std::vector<ArgumentShape> argumentShapes;
    auto readArguments = [&]() -> Status {
      SHARDROUTE_TRY(requireNonNull(
          {{"program", program}, {"shapes", shapes, shape_count}, {"executable", executable}}));
      SHARDROUTE_TRY(readCompileOptions(options, compileOptions));
      return readShapes({shapes, shape_count}, argumentShapes);
    };
    SHARDROUTE_TRY(world->world.impl()->agree("compile", readArguments()));
    SHARDROUTE_TRY_VALUE(compiled,
                         compile(world->world, program->program, argumentShapes, compileOptions));
    *executable = new shardroute_executable{std::move(compiled)};
    return {};
  });
}

// NOLINTEND(readability-identifier-naming)
