#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <string>
#include <vector>

namespace shardroute::jit {

/// Describes each collective of a specialized module by the whole tensor that it moves, so that
/// ranks which fit together have equal descriptions.
std::vector<std::string> describeSchedule(mlir::ModuleOp module);

} // namespace shardroute::jit
