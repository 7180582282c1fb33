// From calls on tensors to machine code in this process.
#pragma once

#include "Session.h"
#include "shardroute/Runtime/Program.h"

namespace shardroute::jit {

struct NativeCode {
  runtime::Code code;
  /// For each result, the donated argument that it is computed in, or -1.
  Shape donors;
};

/// Consumes a module as `shard-lower-to-calls` leaves it. The schedule is left empty.
Result<NativeCode> compileToNative(Session &session, mlir::ModuleOp module,
                                   const std::string &entry);

/// Describes a tensor that is not part of a larger one.
TensorInfo tensorInfoOf(mlir::Type type);

} // namespace shardroute::jit
