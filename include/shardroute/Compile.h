// The just-in-time compiler.
#pragma once

#include "shardroute/Executable.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardroute {

namespace jit {
struct Source;
} // namespace jit

/// A program that has been parsed and verified. Any number of ranks and threads may share one.
class Program {
public:
  /// `text` is MLIR, as text or bytecode, and `name` stands for it in messages. The entry is the
  /// function of that name, or by default `main` or the only public function.
  static Result<Program> parse(std::string_view text, std::string name = "program",
                               std::string entry = "");

  /// For the library's own layers; not a stable interface.
  const jit::Source &impl() const { return *source_; }

private:
  explicit Program(std::shared_ptr<const jit::Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const jit::Source> source_;
};

/// The shape that a rank gives for an argument. It is ignored where `root` leaves the rank out.
struct ArgumentShape {
  /// Of the part that this rank brings.
  static ArgumentShape local(std::vector<int64_t> extents) { return {std::move(extents), false}; }
  /// Of the whole tensor. `Executable::arguments` then says which part this rank must bring.
  static ArgumentShape whole(std::vector<int64_t> extents) { return {std::move(extents), true}; }

  std::vector<int64_t> extents;
  bool isWhole = false;
};

/// The type in which `index_add` sums f32.
enum class Accumulator { F64 = 0, F32 = 1 };

/// With gradients, an executable has one more argument for each float result, its cotangent, and
/// one more result for each float argument without `shard.no_gradient`, its gradient. These come
/// last.
enum class Gradients {
  None = 0,
  /// `Plan::run` takes all arguments, and gives all results.
  Joint = 1,
  /// `Plan::forward` runs the program, and `Plan::backward` takes cotangents to gradients.
  Split = 2,
};

struct CompileOptions {
  /// How rows travel: "auto", "direct", "planned", "bucketed", "padded" or "all_gather".
  std::string strategy = "auto";
  Accumulator accumulator = Accumulator::F64;
  /// Shrinks each bucket, of "bucketed" or between nodes, to this many even shares of a rank's
  /// positions. A call that needs more fails with `StatusCode::CapacityExceeded`.
  std::optional<double> capacityFactor;
  /// The most bytes that a plan may hold on any rank. "auto" picks among the strategies that fit.
  std::optional<int64_t> workspaceLimit;
  /// A promise that all tensors given to `Plan::run` come from `World::allocate`. Processes that
  /// share memory then need no room to copy them for "direct", and "auto" counts on that.
  bool sharedTensors = false;
  Gradients gradients = Gradients::None;
  /// Makes it an error, not a warning, to assemble a tensor for an op that cannot be cut.
  bool noImplicitGather = false;
  /// Takes every so many ranks for a node, in place of the nodes that the world has found.
  std::optional<int64_t> ranksPerNode;
};

/// Collective. Shares the shapes, one for each argument that is written, to bind each `?`; then
/// compiles, unless this process has recently compiled the same program for the same shapes. All
/// ranks succeed, or all get the same error.
Result<Executable> compile(const World &world, const Program &program,
                           std::span<const ArgumentShape> shapes,
                           const CompileOptions &options = {});

} // namespace shardroute
