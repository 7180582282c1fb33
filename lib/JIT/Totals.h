// The totals with which an explanation ends.
#pragma once

#include "shardroute/Runtime/Plan/Program.h"

#include <mlir/IR/BuiltinOps.h>

namespace shardroute::jit {

/// What one op does for one rank in one call, in all iterations of its loops.
struct Move {
  std::string what;
  double collectives, bytes;
  /// The bytes depend on an index, and are those for one whose rows are all remote and distinct.
  bool isBound;
};

/// For a specialized module, before it is lowered to calls.
std::vector<Move> movesOf(mlir::ModuleOp module);

std::string describeTotals(int rank, std::vector<Move> moves, const runtime::RankProgram &program);

} // namespace shardroute::jit
