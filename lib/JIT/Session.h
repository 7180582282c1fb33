// An MLIR context with one program in it, whose diagnostics become text.
#pragma once

#include "shardroute/JIT/Source.h"

#include <llvm/Support/SourceMgr.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/Pass/PassManager.h>

namespace shardroute::jit {

/// A tensor that a remark has told of.
struct RemarkedValue {
  std::string origin, elementType;
  Shape shape;
  Sharding sharding;
};

/// Serves one thread at a time. Its modules must not outlive it.
class Session {
public:
  Session();

  /// Parses the program, and drops the functions that its entry does not call. An empty `entry` is
  /// set to the default one.
  Result<mlir::OwningOpRef<mlir::ModuleOp>> parse(const std::string &text, const std::string &name,
                                                  std::string &entry);

  /// Runs the passes that `addPasses` adds.
  Status run(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> addPasses);

  /// The errors reported since the last call, as a status.
  Status takeFailure();
  std::string takeWarnings() { return std::exchange(reports, ""); }
  std::string takeRemarks() { return std::exchange(remarks, ""); }
  std::vector<RemarkedValue> takeRemarkedValues() { return std::exchange(remarkedValues, {}); }

private:
  void addRemark(mlir::Diagnostic &remark);

  mlir::MLIRContext context;
  llvm::SourceMgr sources;
  std::string reports, remarks;
  std::vector<RemarkedValue> remarkedValues;
  llvm::raw_string_ostream reportStream{reports};
  mlir::SourceMgrDiagnosticHandler reportHandler{sources, &context, reportStream};
  mlir::ScopedDiagnosticHandler remarkHandler;
};

} // namespace shardroute::jit
