// The program as one device would run it.
#pragma once

#include "shardroute/Compile.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::jit {

/// Compiles a program that is meant for `ranks` ranks into plain loops on whole tensors, for a CPU
/// world of one rank. No argument is invariant or donated. Gradients are joint, and
/// `wholeShapes` leaves out the cotangents. See `shard-unshard`.
Result<Executable> compileReference(const World &single, const Program &program, int ranks,
                                    std::span<const Shape> wholeShapes,
                                    const CompileOptions &options);

} // namespace shardroute::jit
