#include "shardroute/Core/Hashed.h"

#include <gtest/gtest.h>

#include <random>

namespace shardroute {
namespace {

// Stored files depend on these. They are from the manual's definition, worked out in Python.
TEST(Hashed, TheOwnersNeverChange) {
  auto owners = [](int64_t ranks) {
    Shape found;
    for (uint64_t position : {0ULL, 1ULL, 7ULL, 1000ULL, 123456789ULL, 1ULL << 50U})
      found.push_back(static_cast<int64_t>(Dealer(ranks).ownerOf(position)));
    return found;
  };
  EXPECT_EQ(owners(2), (Shape{1, 0, 0, 0, 0, 1}));
  EXPECT_EQ(owners(7), (Shape{2, 3, 4, 2, 3, 1}));
  EXPECT_EQ(owners(12), (Shape{5, 9, 2, 3, 8, 7}));
  EXPECT_EQ(owners(1024), (Shape{682, 170, 42, 479, 35, 939}));
}

TEST(Hashed, AStripeGivesOnePositionToEachRank) {
  for (uint64_t ranks : {1, 2, 7, 12, 64, 1000, 1024}) {
    const Dealer dealer(static_cast<int64_t>(ranks));
    for (uint64_t stripe : {0ULL, 1ULL, 77ULL, 1ULL << 40U})
      for (uint64_t owner = 0; owner < ranks; ++owner) {
        const uint64_t position = dealer.positionOf(owner, stripe);
        ASSERT_EQ(position / ranks, stripe);
        ASSERT_EQ(dealer.ownerOf(position), owner);
      }
  }
}

// The capacity rests on this: neighbouring ids cannot land in one bucket together.
TEST(Hashed, AnAlignedRunGivesOnePositionToEachNode) {
  for (auto [ranks, nodes] : {std::pair(1024, 128), {256, 32}, {24, 3}, {40, 5}, {96, 12}}) {
    const Dealer dealer(ranks);
    ASSERT_TRUE(dealer.spreadsRunsOver(nodes));
    for (uint64_t run = 0; run < 300; ++run) {
      Shape counts(nodes);
      for (uint64_t position = run * nodes; position < (run + 1) * nodes; ++position)
        ++counts[dealer.ownerOf(position) / (ranks / nodes)];
      ASSERT_EQ(counts, Shape(nodes, 1));
    }
  }
  EXPECT_FALSE(Dealer(24).spreadsRunsOver(4));
}

TEST(Hashed, RunsAndStridesKeepToTheCapacity) {
  constexpr int64_t ranks = 1024, nodes = 128, positions = 65536;
  const Dealer dealer(ranks);
  std::mt19937_64 random(0); // NOLINT(bugprone-random-generator-seed): the test must repeat.
  for (int64_t length : {1, 8, 100, 1024, 65536})
    for (uint64_t stride : {1, 2, 8, 128, 1000, 1024, 1 << 20}) {
      Shape counts(nodes);
      uint64_t position = 0;
      for (int64_t entry = 0; entry < positions; ++entry) {
        position = entry % length == 0 ? random() >> 24U : position + stride;
        ++counts[dealer.ownerOf(position) / (ranks / nodes)];
      }
      EXPECT_LE(std::ranges::max(counts), hashedCapacity(positions, ranks, nodes))
          << "runs of " << length << " with the stride " << stride;
    }
}

TEST(Hashed, TheMarginAtScale) {
  auto timesAsked = [](int64_t ranks) {
    const int64_t nodes = ranks / 8;
    return static_cast<double>((nodes - 1) * hashedCapacity(65536, ranks, nodes)) / 65536;
  };
  EXPECT_LT(timesAsked(256), 1.21);
  EXPECT_LT(timesAsked(1024), 1.53);
  EXPECT_EQ(hashedCapacity(20, 1024, 128), 20);
}

} // namespace
} // namespace shardroute
