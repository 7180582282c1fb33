// Finds the cheapest way to run one op, among those that its tensors' placements suggest.
#pragma once

#include "Partition/Roles.h"

#include <compare>

namespace shardroute {

/// Less is better, and each member only settles ties of those before it.
struct Score {
  double bytes = 0;
  double redundancy = 0;
  /// Operands that must be turned into terms, which copies them.
  double conversions = 0;
  /// The bytes on the side of the op from which a sweep pushes moves away.
  double bytesBehind = 0;

  auto operator<=>(const Score &) const = default;
};

class ShardingSearch {
public:
  ShardingSearch(Grid &grid, const ShardingRule &rule);

  /// Says where a tensor lies or is wanted. The operands are numbered first, and then the results.
  void suggest(unsigned number, ShardingAttr sharding);

  /// Lets each axis cut any factor, even if no tensor is cut so.
  void suggestEveryCut();

  std::pair<OpSharding, Score> best(llvm::function_ref<Score(const OpSharding &)> scoreOf);

private:
  struct Axis {
    llvm::SmallVector<Role, 2> main, indexed;
    /// For each reduction, the operands on which it is pending.
    std::array<llvm::SmallBitVector, 3> pending;
  };

  const ShardingRule::Tensor &tensor(unsigned number) const;
  void addCut(int64_t axis, Role role);
  void suggestCut(unsigned number, int64_t axis, const Sharding &sharding);
  void suggestRoot(unsigned number, int64_t axis, int64_t root);
  void addPending(Axis &axis, Reduction reduction) const;
  llvm::SmallVector<AxisUse, 4> usesOf(Axis &axis) const;

  Grid &grid;
  const ShardingRule &rule;
  llvm::SmallVector<Axis, 2> axes;
  llvm::SmallVector<std::pair<unsigned, ShardingAttr>> suggestions;
};

} // namespace shardroute
