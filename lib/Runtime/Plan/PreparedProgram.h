// What stands behind a `Plan`: a program's memory on one rank, and the calls into its code.
#pragma once

#include "Plan/Frame.h"
#include "Plan/PlanState.h"
#include "shardroute/Runtime/Plan/Calls.h"
#include "shardroute/Runtime/World/Rank.h"

#include <memory>
#include <vector>

namespace shardroute::runtime {

/// What stands behind a `Residual`.
struct ResidualMemory {
  ~ResidualMemory();

  std::shared_ptr<Rank> rank;
  Buffer buffer;
  mutable GraphUsers graphs;
  /// Which plan of this process made it.
  int64_t plan = 0;
  /// Which of that plan's forward calls filled it, counting from 1.
  int64_t forward = 0;
  /// That call was refused. Its routes fit those of the peers, but its values mean nothing.
  bool isOfStandIn = false;
  /// As for its plan.
  bool endsAtOnce = false;
};

class PreparedProgram {
public:
  using Tensors = std::span<const DLTensor>;

  PreparedProgram(std::shared_ptr<Rank> rank, std::shared_ptr<const RankProgram> program);
  PreparedProgram(const PreparedProgram &) = delete;
  PreparedProgram &operator=(const PreparedProgram &) = delete;
  ~PreparedProgram();

  /// What a plan holds on `device`.
  static int64_t memoryBytes(const RankProgram &program, const Device &device);

  /// Collective; see `Executable::prepare`.
  Status prepare(Tensors invariants);

  /// See `prepareAlone` in Alone.h.
  Status prepareAlone(int64_t number);

  // See `Plan`. A residual may be null, which is an error.
  Status run(Tensors inputs, Tensors outputs);
  Result<Residual> makeResidual();
  Status forward(Tensors inputs, Tensors outputs, ResidualMemory *residual);
  Status backward(const ResidualMemory *residual, Tensors cotangents, Tensors gradients);

  /// See Step.h.
  Status step(Tensors inputs, RowStep step, Tensors state);

  Traffic traffic() const;
  Result<BucketUse> bucketUse() const;
  int64_t workspaceBytes() const { return kept_.routes.heldBytes(); }

private:
  struct Function {
    Phase phase;
    EntryPoint entry;
    /// The caller's tensors, and the plan's own.
    Frame bound, own;
    Graph graph;
    Traffic graphTraffic;
    /// The words in which the device counts what a call moves.
    int64_t tallies = 0;
  };

  void addContext(Rank &group);
  Status allocate();
  Status allocateWorkspace();
  /// Collective.
  Status reserveWindows();
  /// Collective. For the calls of `issueWithoutTensors`.
  Status allocateTallies();
  /// Memory that peers can read, if the code has them do so.
  Result<Buffer> allocateForCode(int64_t bytes);
  Status allocateOwnTensors();
  void zeroOwnTensors();
  Status routeInvariants(Tensors invariants);
  /// Calls every function, for a communicator that only notes what would be exchanged.
  void issueWithoutTensors();
  Status captureGraphs();

  /// Plans that share their workspace come and go with the shapes, so their end must not wait. The
  /// device frees their memory after its work, but that does not hold for a graph.
  bool endsAtOnce() const { return program_->pool && !rank_->device().prefersGraphs(); }
  bool isSplit() const { return program_->code->backward != nullptr; }
  Status requireSplit(const char *step) const;
  /// Refuses a residual that this plan has not made.
  Status checkOwner(Phase phase, const ResidualMemory *residual) const;

  /// One call of the function, or a stand-in for it if there is a `refusal` or a wrong tensor.
  /// `memory` is null if the function has no residual, or the call has none to use.
  Status issueCall(Function &function, Status refusal, Tensors inputs, Tensors outputs,
                   const ResidualMemory *memory, SumTarget stepping = nullptr);
  Traffic call(EntryPoint entry, std::span<void *const> buffers);
  /// Within the caller's own capture, the work goes straight into the caller's graph.
  bool replays(const Function &function) const {
    return function.graph && !rank_->device().isCapturing();
  }
  /// A call on the plan's own tensors, whose data says nothing of the caller's.
  void rehearse(const Function &function);
  /// Launches the graph or else rehearses, and copies the residual in or out.
  void callOnOwnTensors(const Function &function, std::byte *residual);
  /// Takes part in a call on zeros, so that peers are not left waiting for this rank. Zeros do for
  /// a missing residual too, since they are a route that names only row 0 of rank 0.
  Status standIn(const Function &function, const Status &failure, std::byte *residual);

  std::shared_ptr<Rank> rank_;
  std::shared_ptr<const RankProgram> program_;
  int64_t number_, forwardCalls_ = 0;
  /// Rank 0's `number_`, which names the plan on all ranks.
  int64_t numberInWorld_ = 0;
  /// The numbers of the arguments that `prepare` takes.
  std::vector<size_t> invariants_;
  /// For the world, and then for each of the code's groups.
  std::vector<std::vector<int64_t>> sites_;
  std::vector<CallContext> contexts_;
  std::shared_ptr<Buffer> workspace_;
  Buffer state_;
  Buffer absentScalars_;
  FixedMemory fixed_;
  PlanState kept_;
  /// For a graph or a stand-in.
  OwnTensorLayout ownLayout_;
  Buffer ownTensors_;
  /// Of the latest call, as far as the host knows it, and the words that have the rest.
  Traffic traffic_;
  int64_t tallies_ = 0;
  GraphUsers callersGraphs_;
  /// `run`, or `forward` and `backward`. Last, so that their graphs go before the memory and the
  /// communicator that they refer to.
  std::vector<Function> functions_;
};

} // namespace shardroute::runtime
