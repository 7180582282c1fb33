// How an op's dimensions correspond. Ops describe this; passes decide what to cut.
#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>

namespace shardroute {

/// Dimensions that belong to one factor have the same extent, and are cut alike. A gather is
///
///   (row, column), (request) -> (request, column)
///
/// where `row` is indexed.
struct ShardingRule {
  enum class Factor : uint8_t {
    /// Blocks are independent of one another.
    Parallel,
    /// Positions refer to it, so cutting it makes rows travel.
    Indexed,
    /// It counts positions. It can be cut together with an indexed factor, on the same axis.
    Request,
  };
  /// The factor of each dimension of a tensor.
  using Dims = llvm::SmallVector<unsigned, 4>;

  llvm::SmallVector<Factor> factors;
  llvm::SmallVector<Dims, 3> operands;
  Dims result;
  /// The operand whose placement the result takes, unless it is told otherwise.
  unsigned resultFollows = 0;
};

} // namespace shardroute
