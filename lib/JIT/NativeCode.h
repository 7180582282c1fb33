// From calls on tensors to machine code.
#pragma once

#include "Session.h"
#include "shardroute/Runtime/Plan/Program.h"

#include <llvm/Support/Error.h>

namespace shardroute::jit {

struct NativeCode {
  runtime::Code code;
  /// For each result, the donated argument that it is computed in, or -1.
  Shape donors;
  /// The symbols of the functions. Empty where there is none.
  std::string prepareName, runName, backwardName;
  /// A function that only calls the runtime gains nothing from the optimizer, which takes most of
  /// the compile time.
  bool worthOptimizing = false;
};

struct CodeOptions {
  DLDeviceType device = kDLCPU;
  /// Every op gets scalar loops of its own, as a reference for the code that is fast.
  bool plain = false;
  bool sparesMemory = false;
  /// As `buildVectorPipeline` takes it.
  std::string isa;
};

/// Takes a module from where `shard-lower-to-calls` leaves it to the LLVM dialect. The code gets
/// neither its functions nor its schedule.
Result<NativeCode> lowerToLLVM(Session &session, mlir::ModuleOp module, const std::string &entry,
                               const CodeOptions &options);

/// Compiles that module for this machine, and gives the code its functions.
Status loadIntoProcess(mlir::ModuleOp module, NativeCode &native);

/// The `isa` of the vector functions that code for this machine can call, or with `portable` code
/// for any of its architecture. Empty if this process has none.
std::string findVectorMath(bool portable);

/// Makes LLVM ready to generate code for this machine's architecture.
void initializeNativeTarget();

template <typename T>
Result<T> toResult(llvm::Expected<T> expected) {
  if (expected)
    return std::move(*expected);
  return Status(StatusCode::Unavailable,
                "cannot generate code: " + llvm::toString(expected.takeError()));
}

/// Describes a tensor that is not part of a larger one.
TensorInfo tensorInfoOf(mlir::Type type);

} // namespace shardroute::jit
