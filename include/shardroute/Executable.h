// A compiled program, and the plan that runs it.
#pragma once

#include "shardroute/Span.h"
#include "shardroute/World.h"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct shardroute_compiled; // NOLINT(readability-identifier-naming): a C name.

namespace shardroute {

namespace runtime {
struct RankProgram;
class PreparedProgram;
struct ResidualMemory;
} // namespace runtime

/// What this rank holds of an argument or a result.
struct TensorInfo {
  DLDataType dtype;
  /// The shape of the local tensor.
  std::vector<int64_t> shape;
  /// The shape of the whole tensor. Where a per-rank function states no placement, the local tensor
  /// is the whole.
  std::vector<int64_t> wholeShape;
  /// For each dimension, the positions of the whole that the local tensor holds, one after another.
  /// Only `zigzag` gives more than one span. A hashed dimension has none; see `argumentPositions`.
  std::vector<Spans> spans;
  /// False on a rank that `root` leaves out. Its extents are then 0, and whatever stands in its
  /// place among the tensors of a call, such as `DLTensor{}`, is not looked at.
  bool present = true;
  /// For an argument: it is given to `prepare`, and not to `run`.
  bool invariant = false;
  /// For an argument: `run` may overwrite it.
  bool donated = false;
  /// For a result: the donated argument whose memory may be given as this output too, or -1.
  int donor = -1;
  /// For a cotangent, the result that it belongs to; for a gradient, the argument; otherwise -1.
  int adjointOf = -1;
};

/// What one rank moved in one call.
struct Traffic {
  int64_t collectives = 0;
  int64_t bytesSent = 0;
  /// The part of those that left its node.
  int64_t networkBytesSent = 0;
};

/// How full one rank's buckets got, in the op that needed the largest capacity factor.
struct BucketUse {
  /// The most distinct rows that it asked of one owner.
  int64_t needed = 0;
  /// What a bucket could hold. Zero if the program has none.
  int64_t capacity = 0;
  /// The capacity factor that gives `needed`. The largest over all ranks serves the whole program.
  double factor = 0;
};

/// What one `Plan::forward` keeps for `Plan::backward`: its routes, and copies of the values that
/// the gradients need. It may be filled again and again. Freeing it waits for the device.
class Residual {
public:
  /// Holds no memory, and is refused by every call.
  Residual();
  explicit Residual(std::unique_ptr<runtime::ResidualMemory> memory);
  Residual(Residual &&) noexcept;
  Residual &operator=(Residual &&) noexcept;
  ~Residual();

private:
  friend class Plan;
  std::unique_ptr<runtime::ResidualMemory> memory_;
};

/// An executable with its workspace and its invariants.
class Plan {
public:
  explicit Plan(std::unique_ptr<runtime::PreparedProgram> prepared);
  Plan(Plan &&) noexcept;
  Plan &operator=(Plan &&) noexcept;
  ~Plan();

  /// Collective. `inputs` are the arguments that are not invariant, in order. All tensors are
  /// contiguous, and no output overlaps another tensor, but for its donor. Allocates nothing and
  /// never waits for the device: outputs are valid once `World::wait` has succeeded.
  ///
  /// A rank that brings a wrong tensor gets the error at once, but still takes part in the call,
  /// so that its peers learn of it from `wait` instead of hanging.
  Status run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs);

  // With `Gradients::Split`, these take the place of `run`, and keep its promises.

  /// Not collective. Allocates a residual for this plan, of `Executable::residualBytes`.
  Result<Residual> makeResidual() const;
  /// Collective. Runs the program as it is written, and fills `residual`. Later work on the stream
  /// may overwrite the inputs and outputs.
  Status forward(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                 Residual &residual);
  /// Collective. All ranks give the residual of the same `forward`, which stays as it is.
  Status backward(const Residual &residual, std::span<const DLTensor> cotangents,
                  std::span<const DLTensor> gradients);

  /// The traffic of the latest call. If GPUs have counted some of it, this waits for the device.
  Traffic traffic() const;
  /// Over all calls so far, those that overflowed included. Waits for the device.
  Result<BucketUse> bucketUse() const;
  /// The memory that this holds, planned routes included.
  int64_t workspaceBytes() const;

  /// For the library's own layers; not a stable interface.
  runtime::PreparedProgram &impl() { return *prepared_; }

private:
  std::unique_ptr<runtime::PreparedProgram> prepared_;
};

/// A program compiled for one rank of a world and for one set of shapes.
class Executable {
public:
  Executable(World world, std::shared_ptr<const runtime::RankProgram> program)
      : world_(std::move(world)), program_(std::move(program)) {}

  const std::vector<TensorInfo> &arguments() const;
  const std::vector<TensorInfo> &results() const;
  /// The position in the whole of each that this rank holds of a dimension, under any placement.
  Result<std::vector<int64_t>> argumentPositions(size_t argument, size_t dim) const;
  Result<std::vector<int64_t>> resultPositions(size_t result, size_t dim) const;

  /// The memory that a plan holds on this rank, copies of invariants included. The size of
  /// planned routes depends on the index, so only `Plan::workspaceBytes` counts them.
  int64_t workspaceBytes() const;
  /// The memory that each `Residual` holds on this rank.
  int64_t residualBytes() const;
  /// Each value's placement, and each exchange's strategy, bytes and reason.
  const std::string &explain() const;
  /// What the compiler warned of, as printable text.
  const std::string &warnings() const;

  /// Collective. Checks that all ranks will issue the same collectives, makes the workspace, and
  /// copies and routes the invariant arguments, which may be freed afterwards.
  Result<Plan> prepare(std::span<const DLTensor> invariants = {}) const;

  /// Collective; allocates and waits. Gives every rank its `part` of an argument, from the `whole`
  /// tensor on rank `root`. The other ranks' `whole` is not looked at. All ranks succeed, or all
  /// get the same error.
  Status distribute(size_t argument, int root, const DLTensor &whole, const DLTensor &part) const;
  /// The reverse, for a result. Pending reductions are done on the way. It follows earlier calls,
  /// but leaves their faults to `World::wait`.
  Status assemble(size_t result, int root, const DLTensor &part, const DLTensor &whole) const;

  /// For the library's own layers; not a stable interface.
  const runtime::RankProgram &impl() const { return *program_; }

private:
  World world_;
  std::shared_ptr<const runtime::RankProgram> program_;
};

/// Collective. The executable for a program that `shard-run --emit-object` has compiled ahead of
/// time, for as many ranks as the world has and for its kind of device.
Result<Executable> load(const World &world, const shardroute_compiled &compiled);

} // namespace shardroute
