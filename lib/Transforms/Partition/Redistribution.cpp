#include "Partition/Redistribution.h"

using namespace mlir;

namespace shardroute {
namespace {

/// The axes on which `a` has a reduction pending that `b` has not.
Shape pendingOnlyIn(const Sharding &a, const Sharding &b) {
  Shape axes = a.pendingAxes();
  std::erase_if(axes, [&](int64_t axis) { return a.placements[axis] == b.placements[axis]; });
  return axes;
}

double bytesOfStep(Grid &grid, RankedTensorType whole, ShardingAttr from, ShardingAttr to) {
  if (const Shape dims = redealtDims(from.getValue(), to.getValue()); !dims.empty()) {
    const auto owners = static_cast<double>(
        RankGroups(grid.sizes(), from.getValue().axesCutting(dims.front())).size());
    return grid.mostBytes(whole, to) * (owners - 1) / owners;
  }
  const Shape reduced = pendingOnlyIn(from.getValue(), to.getValue());
  const auto terms = static_cast<double>(RankGroups(grid.sizes(), reduced).size());
  // An all-reduce brings a rank all terms of its block, and then the other blocks' totals.
  if (!reduced.empty() && to == grid.replicatedAlong(reduced, from, whole))
    return 2 * grid.mostBytes(whole, to) * (terms - 1) / terms;

  // Elements become terms where they lie.
  Sharding target = to.getValue();
  for (int64_t axis : pendingOnlyIn(to.getValue(), from.getValue())) {
    const Placement &kept = target.placements[axis] = from.getValue().placements[axis];
    if (kept.isCut())
      cutInnermost(target, axis, kept);
  }
  const Layout &before = grid.layout(whole, from);
  const Layout &after = grid.layout(whole, grid.canonical(std::move(target), whole));
  double most = 0;
  for (int64_t rank : llvm::seq(after.ranks())) {
    const Part wanted = after.part(rank);
    const double all = terms * static_cast<double>(wanted.elements());
    if (all > most)
      most = std::max(most,
                      all - static_cast<double>(intersect(before.part(rank), wanted).elements()));
  }
  return most * static_cast<double>(elementBytes(whole));
}

/// A sharding like `to` under which no two ranks would reduce the same element, and no root all.
ShardingAttr whereToReduce(Grid &grid, RankedTensorType whole, const Sharding &from,
                           const Sharding &to) {
  Sharding spread = to;
  auto repeats = [&](int64_t axis) {
    const Placement &before = from.placements[axis], &after = to.placements[axis];
    return before != after && !after.isCut() && (!after.isRoot() || before.isPartial());
  };
  // What is cut already stays so.
  for (int64_t axis : from.nestingOrder())
    if (repeats(axis) && from.placements[axis].isCut())
      cutInnermost(spread, axis, from.placements[axis]);
  const int64_t longest = llvm::max_element(whole.getShape()) - whole.getShape().begin();
  for (int64_t axis : llvm::seq(grid.axes())) {
    if (repeats(axis) && from.placements[axis].isReplicate())
      spread.placements[axis] = {};
    else if (repeats(axis) && !from.placements[axis].isCut())
      cutInnermost(spread, axis, Placement::shard(longest));
  }
  return grid.canonical(std::move(spread), whole);
}

/// For shardings that hash alike.
SmallVector<ShardingAttr, 3> stepsInDealtOrder(Grid &grid, RankedTensorType whole,
                                               ShardingAttr from, ShardingAttr to) {
  const Sharding &source = from.getValue(), &target = to.getValue();
  const Shape reduced = pendingOnlyIn(source, target);
  SmallVector<ShardingAttr, 3> steps = {from};
  if (!reduced.empty()) {
    // An all-reduce serves if all ranks need the totals, and have the terms of just those.
    Sharding gathered = grid.replicatedAlong(pendingOnlyIn(target, source), to, whole).getValue();
    bool allNeedTotals = true;
    for (int64_t axis : reduced) {
      allNeedTotals &= gathered.placements[axis].isReplicate();
      gathered.placements[axis] = source.placements[axis];
    }
    const ShardingAttr terms = grid.canonical(std::move(gathered), whole);
    if (whole.getRank() == 0 || (allNeedTotals && bytesOfStep(grid, whole, from, terms) == 0))
      steps.append({terms, grid.replicatedAlong(reduced, terms, whole)});
    else
      steps.push_back(whereToReduce(grid, whole, source, target));
  }
  steps.push_back(to);
  steps.erase(llvm::unique(steps), steps.end());
  steps.erase(steps.begin());
  return steps;
}

ShardingAttr withoutRoots(Grid &grid, RankedTensorType whole, ShardingAttr sharding) {
  return grid.replicatedAlong(sharding.getValue().axesOf(Placement::Kind::Root), sharding, whole);
}

/// The shardings from this one on, each with blocks in place of the hashes of one more dimension.
SmallVector<ShardingAttr, 3> unhashing(Grid &grid, RankedTensorType whole, ShardingAttr start,
                                       const Shape &dims) {
  SmallVector<ShardingAttr, 3> steps = {start};
  for (int64_t dim : dims) {
    if (!start.getValue().hashes(dim))
      continue;
    // Where a tensor is absent, nothing can be gathered.
    steps.push_back(withoutRoots(grid, whole, steps.back()));
    Sharding blocks = steps.back().getValue();
    for (Placement &cut : blocks.placements)
      if (cut == Placement::hashed(dim))
        cut = Placement::shard(dim);
    steps.push_back(grid.canonical(std::move(blocks), whole));
  }
  return steps;
}

} // namespace

SmallVector<ShardingAttr, 3> stepsBetween(Grid &grid, RankedTensorType whole, ShardingAttr from,
                                          ShardingAttr to) {
  const Shape dims = redealtDims(from.getValue(), to.getValue());
  if (dims.empty())
    return stepsInDealtOrder(grid, whole, from, to);
  auto elsewhere = [&](ShardingAttr end) {
    return grid.replicatedAlong(end.getValue().axesCutting(dims.front()), end, whole);
  };
  if (elsewhere(from) == withoutRoots(grid, whole, elsewhere(to)) &&
      to == withoutRoots(grid, whole, to))
    return {to};
  SmallVector<ShardingAttr, 3> steps = unhashing(grid, whole, from, dims);
  const SmallVector<ShardingAttr, 3> back = unhashing(grid, whole, to, dims);
  steps.append(stepsInDealtOrder(grid, whole, steps.back(), back.back()));
  steps.append(back.rbegin(), back.rend());
  steps.erase(llvm::unique(steps), steps.end());
  steps.erase(steps.begin());
  return steps;
}

double MoveCosts::bytes(RankedTensorType whole, ShardingAttr from, ShardingAttr to) {
  if (from == to || from == grid.replicated())
    return 0;
  auto [entry, isNew] = known.try_emplace({whole, from, to}, 0);
  if (isNew)
    for (ShardingAttr next : stepsBetween(grid, whole, from, to))
      entry->second += bytesOfStep(grid, whole, std::exchange(from, next), next);
  return entry->second;
}

} // namespace shardroute
