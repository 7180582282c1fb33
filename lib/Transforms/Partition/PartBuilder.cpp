#include "Partition/PartBuilder.h"

using namespace mlir;

namespace shardroute {

DenseI64ArrayAttr PartBuilder::table(const Shape &axes, OfRank entry) {
  const RankGroups groups(grid.sizes(), axes);
  Shape entries;
  for (int64_t group : llvm::seq(groups.count()))
    for (int64_t member : llvm::seq(groups.size()))
      entries.push_back(entry(groups.rankAt(group, member)));
  if (std::equal(entries.begin() + groups.size(), entries.end(), entries.begin()))
    entries.resize(groups.size());
  return getDenseI64ArrayAttr(entries);
}

OpFoldResult PartBuilder::byRank(const Layout &layout, int64_t dim, OfRank number) {
  Shape axes;
  for (auto [place, placement] : llvm::enumerate(layout.sharding().placements))
    if (placement.cuts(dim) || placement.isRoot())
      axes.push_back(static_cast<int64_t>(place));
  return byRank(axes, number);
}

OpFoldResult PartBuilder::byRank(const Shape &axes, OfRank number) {
  const RankGroups groups(grid.sizes(), axes);
  const bool membersAreRanks = groups.count() == 1 && llvm::is_sorted(axes);
  Shape numbers(groups.size());
  for (int64_t member : llvm::seq(groups.size()))
    numbers[member] = number(membersAreRanks ? member : groups.rankAt(0, member));
  if (llvm::all_equal(numbers))
    return getIndexAttr(numbers.front());
  return ByRankOp::create(*this, axis(axes), numbers).getResult();
}

OpFoldResult PartBuilder::extent(const Layout &layout, int64_t dim) {
  return byRank(layout, dim, [&](int64_t rank) { return extentOf(layout.part(rank).dims[dim]); });
}

SmallVector<OpFoldResult> PartBuilder::extents(const Layout &layout) {
  return llvm::map_to_vector(llvm::seq<int64_t>(std::ssize(layout.shape())),
                             [&](int64_t dim) { return extent(layout, dim); });
}

Value PartBuilder::uniform(RankedTensorType whole, ShardingAttr sharding, Value scalar) {
  Value empty =
      tensor::EmptyOp::create(*this, extents(grid.layout(whole, sharding)), whole.getElementType());
  return scalar ? linalg::FillOp::create(*this, scalar, empty).getResult(0) : empty;
}

Value PartBuilder::castTo(Type type, Value tensor) {
  return tensor.getType() == type ? tensor : tensor::CastOp::create(*this, type, tensor);
}

} // namespace shardroute
