#include "shardroute/Core/Layout.h"

#include "Support/StatusMatchers.h"

namespace shardroute {
namespace {

constexpr StatusCode invalid = StatusCode::InvalidArgument;

Shape extentsOf(const Layout &layout, int64_t dim) {
  Shape extents;
  for (int64_t rank = 0; rank < layout.ranks(); ++rank)
    extents.push_back(layout.part(rank).shape()[dim]);
  return extents;
}

Placement openShard(int64_t dim) {
  Placement placement = Placement::shard(dim);
  placement.openSizes = true;
  return placement;
}

TEST(Layout, DefaultCutGivesTheCeilingUntilItRunsOut) {
  EXPECT_EQ(defaultSizes(5, 4), (Shape{2, 2, 1, 0}));
  EXPECT_EQ(defaultSizes(0, 2), (Shape{0, 0}));
  EXPECT_EQ(defaultSizes(2, 4), (Shape{1, 1, 0, 0}));
}

TEST(Layout, CutsOfOneDimensionNestFromLeftToRight) {
  Sharding twice{{Placement::shard(0), Placement::shard(0)}};
  EXPECT_EQ(extentsOf(valueOf(Layout::create({2, 3}, {10}, twice)), 0), (Shape{2, 2, 1, 2, 2, 1}));
  twice.order = {1, 0};
  Layout reordered = valueOf(Layout::create({2, 3}, {10}, twice));
  EXPECT_EQ(extentsOf(reordered, 0), (Shape{2, 2, 1, 2, 2, 1}));
  EXPECT_EQ(reordered.part(1).dims[0], (Spans{{4, 2}}));
  EXPECT_EQ(reordered.part(3).dims[0], (Spans{{2, 2}}));
}

TEST(Layout, ZigzagPairsEachBlockWithItsMirror) {
  const Layout layout = valueOf(Layout::create({3}, {11}, {{Placement::zigzag(0)}}));
  EXPECT_EQ(layout.part(0).dims[0], (Spans{{0, 2}, {10, 1}}));
  EXPECT_EQ(layout.part(1).dims[0], (Spans{{2, 2}, {8, 2}}));
  EXPECT_EQ(layout.part(2).dims[0], (Spans{{4, 4}}));
}

TEST(Layout, RootLeavesOutEvenAScalar) {
  const Layout layout = valueOf(Layout::create({2, 2}, {}, {{Placement::onRoot(1), {}}}));
  EXPECT_EQ(layout.part(1).elements(), 0);
  EXPECT_EQ(layout.part(2).elements(), 1);
  EXPECT_THAT(Layout::create({2}, {}, {{Placement::onRoot(2)}}).status(),
              failsWith(invalid, "has root(2), but its axis has coordinates from 0 to 1"));
}

TEST(RankGroups, NumberTheirMembersAlongTheAxesAsListed) {
  const RankGroups groups({2, 3, 4}, {2, 0});
  EXPECT_EQ(groups.size(), 8);
  EXPECT_EQ(groups.count(), 3);
  const int64_t rank = 1 * 12 + 2 * 4 + 3;
  EXPECT_EQ(groups.memberOf(rank), 3 * 2 + 1);
  EXPECT_EQ(groups.groupOf(rank), 2);
  EXPECT_EQ(groups.rankAt(2, 7), rank);
  EXPECT_EQ(groups.leaderOf(rank), 8);
}

TEST(Layout, OpenSizesAreBoundFromWhatRanksBring) {
  std::vector<Shape> brought = {{1, 4}, {8, 4}, {0, 4}};
  Layout layout = valueOf(Layout::fromLocalShapes({3}, {{openShard(0)}}, brought));
  EXPECT_EQ(layout.shape(), (Shape{9, 4}));
  EXPECT_EQ(layout.sharding().placements[0], Placement::shard(0, {1, 8, 0}));
}

TEST(Layout, OpenSizesMayHaveAnInnerCut) {
  std::vector<Shape> brought = {{2}, {1}, {4}, {4}};
  Sharding sharding{{openShard(0), Placement::shard(0)}};
  EXPECT_EQ(valueOf(Layout::fromLocalShapes({2, 2}, sharding, brought)).sharding().placements[0],
            Placement::shard(0, {3, 8}));
}

TEST(Layout, LocalShapesMustFitThePlacement) {
  std::vector<Shape> uneven = {{1, 4}, {8, 4}}, ragged = {{2, 4}, {2, 5}}, flat = {{2, 4}, {8}};
  auto bind = [](const std::vector<Shape> &shapes) {
    return Layout::fromLocalShapes({2}, {{Placement::shard(0)}}, shapes).status();
  };
  EXPECT_THAT(bind(uneven), failsWith(invalid, "rank 0 brings shape [1, 4], but its part of the "
                                               "whole [9, 4] is [5, 4]"));
  EXPECT_THAT(bind(ragged), failsWith(invalid, "rank 1 brings shape [2, 5]"));
  EXPECT_THAT(bind(flat), failsWith(invalid, "rank 0 brings 2 dimensions"));
}

TEST(Layout, SizesThatWouldOverflowAreRefused) {
  constexpr int64_t huge = int64_t{1} << 40;
  EXPECT_THAT(Layout::create({2}, {huge, 0, huge}, {{{}}}).status(), failsWith(invalid, "limit"));
  EXPECT_THAT(Layout::create({huge, huge}, {1}, {{{}, {}}}).status(), failsWith(invalid, "ranks"));
  Sharding wrapping{{Placement::shard(0, {INT64_MAX, INT64_MAX, 3})}};
  EXPECT_THAT(Layout::create({3}, {1}, wrapping).status(), failsWith(invalid, "their sum"));
}

} // namespace
} // namespace shardroute
