// What must hold for any mesh, shape and shardings, tried on random ones. Plans are played by
// their arithmetic alone, with no ranks or devices, so the meshes can be large.

#include "Support/StatusMatchers.h"
#include "shardroute/Core/Halo.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

namespace shardroute::runtime {
namespace {

using Values = std::vector<int32_t>;
constexpr int32_t unwritten = -77, beyondTheEnds = -1;
constexpr int64_t width = sizeof(int32_t);

class Draws {
public:
  explicit Draws(int seed) : engine(seed) {}

  int64_t below(int64_t end) { return static_cast<int64_t>(engine() % end); }

  Shape numbers(int64_t count, int64_t first, int64_t last) {
    Shape drawn(count);
    std::ranges::generate(drawn, [&] { return first + below(last - first + 1); });
    return drawn;
  }

  Shape mesh() {
    const int64_t axes = 1 + below(4);
    return numbers(axes, 1, 12 / axes);
  }

  Shape sizes(int64_t total, int64_t count) {
    Shape ends = numbers(count - 1, 0, total);
    std::ranges::sort(ends);
    ends.push_back(total);
    std::adjacent_difference(ends.begin(), ends.end(), ends.begin());
    return ends;
  }

  Sharding sharding(const Shape &mesh, const Shape &shape, bool mayBePartial) {
    Sharding drawn{std::vector<Placement>(mesh.size()), Shape(mesh.size())};
    std::iota(drawn.order.begin(), drawn.order.end(), 0);
    std::ranges::shuffle(drawn.order, engine);
    for (int64_t axis : drawn.order) {
      const int64_t kind = below(shape.empty() ? 3 : 8),
                    dim = kind > 2 ? below(std::ssize(shape)) : 0;
      Placement &placement = drawn.placements[axis];
      if (kind == 1)
        placement = Placement::onRoot(below(mesh[axis]));
      else if (kind == 2 && mayBePartial)
        placement = Placement::partial(Reduction::Sum);
      else if (kind == 3)
        placement = Placement::zigzag(dim);
      else if (kind == 4 && drawn.axesCutting(dim).empty())
        placement = Placement::shard(dim, sizes(shape[dim], mesh[axis]));
      else if (kind > 3)
        placement = Placement::shard(dim);
    }
    return drawn;
  }

private:
  std::mt19937 engine;
};

Layout layoutOf(const Resharding &resharding, const Sharding &sharding) {
  return valueOf(Layout::create(resharding.mesh, resharding.shape, sharding));
}

std::string describe(const Resharding &resharding) {
  return testing::PrintToString(std::pair(resharding.mesh, resharding.shape)) + " from " +
         toString(resharding.from) + " to " + toString(resharding.to);
}

/// Where each of the part's elements lies in the flat whole.
Values placesOf(const Part &part, const Shape &shape) {
  Values places(part.present);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    Values finer;
    for (int32_t outer : places)
      for (Span span : part.dims[dim])
        for (int64_t at = span.start; at < span.end(); ++at)
          finer.push_back(outer == beyondTheEnds || at < 0 || at >= shape[dim]
                              ? beyondTheEnds
                              : static_cast<int32_t>(outer * shape[dim] + at));
    places = std::move(finer);
  }
  return places;
}

/// A rank's memory. Every access is checked, and nothing is written twice.
struct Player {
  ReshardSteps plan;
  Values input, result, scratch;

  Values &target() { return plan.terms > 1 ? scratch : result; }

  static void copy(StridedCopy copy, const Values &from, Values &to) {
    if (copy.repeats.empty()) {
      for (int64_t at = 0; at < copy.runBytes; at += width) {
        int32_t &element = to.at((copy.toOffset + at) / width);
        EXPECT_TRUE(element == unwritten || element == 0 || element == beyondTheEnds);
        element = from.at((copy.fromOffset + at) / width);
      }
      return;
    }
    const StridedCopy::Repeat repeat = copy.repeats.back();
    copy.repeats.pop_back();
    for (int64_t step = 0; step < repeat.count; ++step) {
      Player::copy(copy, from, to);
      copy.fromOffset += repeat.fromPitch;
      copy.toOffset += repeat.toPitch;
    }
  }

  void begin() {
    scratch.assign(plan.scratchBytes / width, unwritten);
    if (plan.fillBits)
      std::ranges::fill(result, static_cast<int32_t>(plan.fillBits.value()));
    for (const StridedCopy &pack : plan.packs)
      copy(pack, input, scratch);
    for (const StridedCopy &keep : plan.keeps)
      copy(keep, input, target());
  }

  void end() {
    for (const StridedCopy &unpack : plan.unpacks)
      copy(unpack, scratch, target());
    for (size_t at = 0; plan.terms > 1 && at < result.size(); ++at) {
      result[at] = 0;
      for (int64_t term = 0; term < plan.terms; ++term)
        result[at] += scratch.at(term * result.size() + at);
    }
  }
};

/// Requires each send to meet a receive of its size. Returns the elements that have travelled.
int64_t play(const Resharding &resharding, std::vector<Player> &players) {
  for (int64_t rank = 0; rank < std::ssize(players); ++rank) {
    players[rank].plan = reshardSteps(resharding, rank);
    EXPECT_EQ(players[rank].plan.axes, players[0].plan.axes);
    players[rank].begin();
  }
  const RankGroups groups(resharding.mesh, players[0].plan.axes);
  int64_t travelled = 0;
  for (int64_t rank = 0; rank < std::ssize(players); ++rank)
    for (int64_t member = 0; member < groups.size(); ++member) {
      Player &sender = players[rank], &peer = players[groups.rankAt(groups.groupOf(rank), member)];
      const Block sent = sender.plan.sends.at(member);
      const Block expected = peer.plan.receives.at(groups.memberOf(rank));
      EXPECT_EQ(sent.bytes, expected.bytes) << "from rank " << rank << " to member " << member;
      Player::copy({sent.offset, expected.offset, sent.bytes},
                   sent.staged ? sender.scratch : sender.input,
                   expected.staged ? peer.scratch : peer.target());
      travelled += sent.bytes / width;
    }
  std::ranges::for_each(players, &Player::end);
  return travelled;
}

int64_t countLacked(Values wanted, const Values &held) {
  std::erase(wanted, beyondTheEnds);
  std::ranges::sort(wanted);
  return std::count_if(wanted.begin(), std::ranges::unique(wanted).begin(),
                       [&](int32_t place) { return !std::ranges::binary_search(held, place); });
}

TEST(LayoutProperties, ShardsTileTheTensorAndTheirShapesGiveItBack) {
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    Draws draws(seed);
    const Shape mesh = draws.mesh(), shape = draws.numbers(draws.below(4), 0, 13);
    const Resharding drawn{mesh, shape, ElementType::I32, draws.sharding(mesh, shape, false)};
    SCOPED_TRACE(describe(drawn));
    const Layout layout = layoutOf(drawn, drawn.from);
    const RankGroups replicas(mesh, drawn.from.axesOf(Placement::Kind::Replicate));
    Values held;
    std::vector<Shape> localShapes;
    for (int64_t rank = 0; rank < layout.ranks(); ++rank) {
      const Part part = layout.part(rank);
      EXPECT_EQ(part, layout.part(replicas.leaderOf(rank)));
      localShapes.push_back(part.shape());
      if (layout.isFirstHolder(rank))
        std::ranges::copy(placesOf(part, shape), std::back_inserter(held));
    }
    std::ranges::sort(held);
    EXPECT_EQ(held, placesOf(Part::whole(shape), shape));
    EXPECT_EQ(valueOf(Layout::fromLocalShapes(mesh, drawn.from, localShapes)).shape(), shape);
  }
}

TEST(LayoutProperties, WhatARankSendsIsWhatItsPeerExpects) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    Draws draws(seed);
    const Shape mesh = draws.mesh(), shape = draws.numbers(draws.below(4), seed % 8 > 0, 9);
    const Resharding resharding{mesh, shape, ElementType::I32,
                                draws.sharding(mesh, shape, seed % 3 == 1),
                                draws.sharding(mesh, shape, seed % 3 == 2)};
    SCOPED_TRACE(describe(resharding));
    const Layout from = layoutOf(resharding, resharding.from);
    const Layout to = layoutOf(resharding, resharding.to);
    // Each term is the whole value, so that a sum shows how often it has counted each.
    std::vector<Player> players(from.ranks());
    int64_t lacked = 0;
    for (int64_t rank = 0; rank < from.ranks(); ++rank) {
      players[rank].input = placesOf(from.part(rank), shape);
      players[rank].result.assign(to.part(rank).elements(), unwritten);
      lacked += countLacked(placesOf(to.part(rank), shape), players[rank].input);
    }
    const int64_t travelled = play(resharding, players);
    EXPECT_TRUE(from.isPartial() || to.isPartial() || travelled == lacked);

    const RankGroups before(mesh, resharding.from.axesOf(Placement::Kind::Partial));
    const RankGroups after(mesh, resharding.to.axesOf(Placement::Kind::Partial));
    for (int64_t group = 0; group < after.count(); ++group) {
      Values remainder = placesOf(to.part(after.rankAt(group, 0)), shape);
      for (size_t at = 0; at < remainder.size(); ++at) {
        remainder[at] *= static_cast<int32_t>(before.size());
        for (int64_t term = 0; term < after.size(); ++term)
          remainder[at] -= players[after.rankAt(group, term)].result.at(at);
      }
      EXPECT_EQ(remainder, Values(remainder.size()));
    }
  }
}

TEST(LayoutProperties, AHaloBringsEachEdgeWhatItReads) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    Draws draws(seed);
    const Shape mesh = draws.mesh(), shape = draws.numbers(1 + draws.below(2), 1, 20);
    Resharding resharding{mesh, shape, ElementType::I32, draws.sharding(mesh, shape, false)};
    resharding.fillBits = beyondTheEnds;
    Shape steps;
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      const int64_t stride = 1 + draws.below(5), first = 1 - draws.below(5);
      steps.push_back(1 + draws.below(shape[dim] / stride + 2));
      resharding.windows.push_back({dim, steps.back(), stride, first, first + draws.below(6)});
    }
    resharding.to = resharding.from;
    for (Placement &placement : resharding.to.placements)
      if (!placement.sizes.empty())
        placement.sizes = draws.sizes(steps[placement.dim], std::ssize(placement.sizes));
    SCOPED_TRACE(describe(resharding));

    const Halo halo(resharding);
    std::vector<Player> players(halo.from.ranks());
    std::vector<Values> edges(players.size());
    int64_t lacked = 0;
    for (int64_t rank = 0; rank < halo.from.ranks(); ++rank) {
      const Values &input = players[rank].input = placesOf(halo.from.part(rank), shape);
      players[rank].result.assign(halo.edgeElements(rank), unwritten);
      Values covered;
      for (const Tile &tile : halo.tiles(rank)) {
        const Values reads = placesOf(halo.reads(rank, tile), shape);
        EXPECT_EQ(tile.elementsRead, std::ssize(reads));
        if (tile.isInterior)
          EXPECT_TRUE(std::ranges::includes(input, reads));
        else
          std::ranges::copy(reads, std::back_inserter(edges[rank]));
        Part box;
        for (Span span : tile.steps)
          box.dims.push_back({span});
        std::ranges::copy(placesOf(box, steps), std::back_inserter(covered));
      }
      std::ranges::sort(covered);
      EXPECT_EQ(covered, placesOf(halo.to.part(rank), steps));
      lacked += countLacked(placesOf(halo.reach(rank), shape), input);
    }
    EXPECT_EQ(play(resharding, players), lacked);
    for (size_t rank = 0; rank < players.size(); ++rank)
      EXPECT_EQ(players[rank].result, edges[rank]) << "on rank " << rank;
  }
}

} // namespace
} // namespace shardroute::runtime
