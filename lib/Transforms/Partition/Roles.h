// What a mesh axis can do in an op, and the shardings that follow from that.
#pragma once

#include "Partition/Rules/Rule.h"

namespace shardroute {

struct Role {
  /// Replicated, a cut of `factor`, a reduction that stays pending, or the root that runs the op.
  Placement placement;
  unsigned factor = 0;
  /// For a pending reduction: the operands that come as terms.
  llvm::SmallBitVector terms;
  /// The tensor that suggested it, and how many cuts lie outside of it there.
  std::optional<unsigned> source;
  int64_t depth = 0;
};

struct AxisUse {
  Role main;
  /// A cut of an indexed factor, beside a main role that replicates or cuts requests.
  std::optional<Role> indexed;
};

/// The cut of a factor that comes closest to the outermost cut of one of its dimensions.
Placement cutOfFactor(const Placement &cut, int64_t ranks, const ShardingRule::Dim &dim,
                      int64_t extent, int64_t factorExtent);

/// Nothing if the op cannot run so. Cuts of one factor nest as in their sources, `lead` outermost.
std::optional<OpSharding> planFor(Grid &grid, const ShardingRule &rule,
                                  llvm::ArrayRef<const AxisUse *> uses, unsigned lead);

} // namespace shardroute
