// One program, compiled for one binding.
#pragma once

#include "Binding.h"
#include "NativeCode.h"

#include <map>
#include <mutex>

namespace shardroute::jit {

/// The ranks of a process share the function for all ranks, and those whose specialized functions
/// are equal share their machine code.
class Compilation {
public:
  /// Makes machine code of a module in the LLVM dialect.
  using Emit = std::function<Status(mlir::ModuleOp, NativeCode &)>;

  /// `portable` code runs on any CPU of this architecture.
  Compilation(Emit emit, bool portable) : emit(std::move(emit)), portable(portable) {}

  /// Safe to call from any thread, always with the same source and binding.
  Result<std::shared_ptr<const runtime::RankProgram>> forRank(const Source &source,
                                                              const Binding &binding, int rank);

private:
  Status partition(const Source &source, const Binding &binding);
  Result<runtime::RankProgram> specialize(const Source &source, const Binding &binding, int rank);
  Result<std::shared_ptr<const NativeCode>> codeFor(mlir::ModuleOp specialized,
                                                    const Source &source, const Binding &binding);

  Emit emit;
  bool portable;
  std::mutex mutex;
  std::unique_ptr<Session> session;
  /// The outcome of `partition`, once it has run.
  std::optional<Status> partitioned;
  mlir::OwningOpRef<mlir::ModuleOp> spmd;
  std::string explanation, warnings;
  std::vector<runtime::InnerValue> innerValues;
  /// By the text of the specialized module, and its schedule.
  std::map<std::string, std::shared_ptr<const NativeCode>> codes;
  std::map<int, std::shared_ptr<const runtime::RankProgram>> programs;
};

} // namespace shardroute::jit
