#include "shardroute/Runtime/Layout.h"

#include "Support/StatusMatchers.h"

namespace shardroute {
namespace {

using testing::Each;
constexpr StatusCode invalid = StatusCode::InvalidArgument;

Shape extentsOf(const Layout &layout, int64_t dim) {
  Shape extents;
  for (int64_t rank = 0; rank < layout.ranks(); ++rank)
    extents.push_back(layout.box(rank).shape[dim]);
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
  EXPECT_EQ(reordered.box(1).offset, Shape{4});
  EXPECT_EQ(reordered.box(3).offset, Shape{2});
}

TEST(Layout, FirstHoldersTileTheTensorAndLocalShapesGiveItBack) {
  const Shape mesh = {2, 3, 2}, shape = {7, 3};
  const std::vector<Placement> choices = {{}, Placement::shard(0), Placement::shard(1)};
  for (int choice = 0; choice < 27; ++choice) {
    Sharding sharding{{choices[choice % 3], choices[choice / 3 % 3], choices[choice / 9]},
                      {2, 0, 1}};
    Layout layout = valueOf(Layout::create(mesh, shape, sharding));
    std::vector<int> holders(product(shape));
    std::vector<Shape> localShapes;
    for (int64_t rank = 0; rank < layout.ranks(); ++rank) {
      Box box = layout.box(rank);
      localShapes.push_back(box.shape);
      for (int64_t i = 0; layout.isFirstHolder(rank) && i < product(box.shape); ++i)
        ++holders[(box.offset[0] + i / box.shape[1]) * 3 + box.offset[1] + i % box.shape[1]];
    }
    EXPECT_THAT(holders, Each(1)) << choice;
    EXPECT_EQ(valueOf(Layout::fromLocalShapes(mesh, sharding, localShapes)).shape(), shape);
  }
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
