#include "shardroute/Core/Nodes.h"

#include <gtest/gtest.h>

namespace shardroute::runtime {
namespace {

/// Each letter names the node of one rank.
int ranksPerNodeOf(std::string_view letters) {
  std::vector<std::string> names;
  for (char letter : letters)
    names.emplace_back(1, letter);
  return Nodes(names).ranksPerNode(static_cast<int>(names.size()));
}

TEST(Nodes, UnequalOnesAreCutIntoEqualParts) {
  EXPECT_EQ(ranksPerNodeOf("aaaabbbb"), 4);
  EXPECT_EQ(ranksPerNodeOf("aaaabb"), 2);
  EXPECT_EQ(ranksPerNodeOf("aaabb"), 1);
  EXPECT_EQ(ranksPerNodeOf("abab"), 1);
  EXPECT_EQ(ranksPerNodeOf(std::string(72, 'a')), 36);
}

TEST(Nodes, AGroupHasThoseOfItsMembersThatShareOne) {
  EXPECT_EQ(membersPerNode(RankGroups({4, 4}, {1}), 8), 4);
  EXPECT_EQ(membersPerNode(RankGroups({4, 4}, {0}), 8), 2);
  EXPECT_EQ(membersPerNode(RankGroups({4, 4}, {0}), 4), 1);
  EXPECT_EQ(membersPerNode(RankGroups({4, 4}, {0, 1}), 8), 8);
}

TEST(Rounds, TheirRadicesMultiplyToTheRanks) {
  EXPECT_EQ(radicesOf(16), Shape{});
  EXPECT_EQ(radicesOf(17), Shape{});
  EXPECT_EQ(radicesOf(22), (Shape{11, 2}));
  EXPECT_EQ(radicesOf(1024), (Shape{2, 8, 8, 8}));
}

} // namespace
} // namespace shardroute::runtime
