// What stands behind a `Plan`: a program's memory on one rank, and the calls into its code.
#pragma once

#include "shardroute/Runtime/Program.h"
#include "shardroute/Runtime/Rank.h"

#include <memory>
#include <vector>

namespace shardroute::runtime {

class PreparedProgram {
public:
  PreparedProgram(std::shared_ptr<Rank> rank, std::shared_ptr<const RankProgram> program);
  PreparedProgram(const PreparedProgram &) = delete;
  PreparedProgram &operator=(const PreparedProgram &) = delete;
  ~PreparedProgram();

  /// The size of the one allocation that holds the state and the workspace.
  static int64_t memoryBytes(const Code &code);

  /// Collective; see `Executable::prepare`.
  Status prepare(std::span<const DLTensor> invariants);
  /// Collective; see `Plan::run`.
  Status run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs);
  Traffic traffic() const { return traffic_; }

private:
  Status allocate();
  Status routeInvariants(std::span<const DLTensor> invariants);
  Status bind(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs);
  void call(EntryPoint entry, std::span<void *const> buffers);
  /// Takes part in a call on zeros, so that peers are not left waiting for this rank.
  Status standIn(const Status &failure);
  void *&inputPointer(size_t input) { return buffers_[input]; }
  void *&outputPointer(size_t output) { return buffers_[inputs_.size() + state_.size() + output]; }

  std::shared_ptr<Rank> rank_;
  std::shared_ptr<const RankProgram> program_;
  /// The numbers of the arguments that `prepare` and `run` take.
  std::vector<size_t> invariants_, inputs_;
  std::vector<int64_t> sites_;
  /// The workspace, followed by the state.
  Buffer memory_;
  std::vector<void *> state_;
  /// What `Code::run` is called with.
  std::vector<void *> buffers_;
  Traffic traffic_;
};

} // namespace shardroute::runtime
