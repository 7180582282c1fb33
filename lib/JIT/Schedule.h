#pragma once

#include "shardroute/Runtime/Plan/Program.h"

#include <mlir/IR/BuiltinOps.h>

namespace shardroute::jit {

/// Describes each collective of a specialized module by the whole tensor that it moves, so that
/// the ranks of a group have equal descriptions if they fit together.
std::vector<runtime::ScheduleEntry> describeSchedule(mlir::ModuleOp module);

} // namespace shardroute::jit
