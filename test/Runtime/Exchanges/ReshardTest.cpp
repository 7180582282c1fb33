#include "Exchanges/Reshard.h"

#include "Runtime/Conformance/Backend.h"

namespace shardroute::runtime {
namespace {

using Kind = Placement::Kind;
using Values = std::vector<int32_t>;

template <typename T>
std::vector<T> reshard(Rank &rank, const Resharding &resharding, const std::vector<T> &values) {
  const Layout target = valueOf(Layout::create(resharding.mesh, resharding.shape, resharding.to));
  const Reshard plan(rank, resharding);
  DeviceArray<T> input(rank.device(), values);
  DeviceArray<T> output(rank.device(), target.part(rank.rank()).elements(), T{77});
  DeviceArray<uint8_t> scratch(rank.device(), plan.scratchBytes(), 0xff);
  plan.run("reshard", {input.raw(), output.raw(), scratch.raw()});
  EXPECT_THAT(rank.communicator().drain(), isOk());
  return output.read();
}

/// Each element of the whole is its place, and each term of a sum is that times a weight.
class Placed {
public:
  Placed(const Shape &mesh, const Shape &shape, const Sharding &sharding)
      : layout(valueOf(Layout::create(mesh, shape, sharding))),
        terms(mesh, sharding.axesOf(Kind::Partial)) {}

  Values places(int64_t rank) const { return placesOf(layout.shape(), layout.part(rank)); }

  Values valuesOn(int64_t rank) const {
    const int64_t weight = terms.memberOf(rank) == 0 ? 1 - 2 * (terms.size() - 1) : 2;
    Values values = places(rank);
    for (int32_t &value : values)
      value *= static_cast<int32_t>(weight);
    return values;
  }

  /// The sum of the terms of a rank's part.
  Values totalOn(int64_t rank, const std::vector<Values> &all) const {
    Values total(all[rank].size());
    for (int64_t term = 0; term < terms.size(); ++term)
      std::ranges::transform(total, all[terms.rankAt(terms.groupOf(rank), term)], total.begin(),
                             std::plus<>());
    return total;
  }

  const Layout layout;
  const RankGroups terms;
};

std::vector<Values> fromAllRanks(Rank &rank, const Values &mine) {
  const std::string_view bytes(reinterpret_cast<const char *>(mine.data()), mine.size() * 4);
  std::vector<Values> all;
  for (const std::string &message : valueOf(rank.allGather("test", bytes)))
    std::ranges::copy(message,
                      reinterpret_cast<char *>(all.emplace_back(message.size() / 4).data()));
  return all;
}

void expectReshard(Rank &rank, const Resharding &resharding) {
  SCOPED_TRACE(toString(resharding.from) + " to " + toString(resharding.to));
  const Placed from(resharding.mesh, resharding.shape, resharding.from);
  const Placed to(resharding.mesh, resharding.shape, resharding.to);
  const Traffic before = rank.communicator().traffic();
  Values result = reshard(rank, resharding, from.valuesOn(rank.rank()));
  const Traffic after = rank.communicator().traffic();
  EXPECT_LE(after.collectives - before.collectives, 1);

  result.push_back(static_cast<int32_t>(after.bytesSent - before.bytesSent));
  std::vector<Values> all = fromAllRanks(rank, result);
  int64_t sent = 0, lacked = 0;
  for (int peer = 0; peer < rank.size(); ++peer) {
    sent += all[peer].back();
    all[peer].pop_back();
    const Values held = from.places(peer);
    for (int32_t place : to.places(peer))
      lacked += !std::ranges::binary_search(held, place);
  }
  EXPECT_EQ(to.totalOn(rank.rank(), all), to.places(rank.rank()));
  if (!from.layout.isPartial() && !to.layout.isPartial()) {
    EXPECT_EQ(sent, 4 * lacked);
  }
}

/// Whether an axis is `partial` under `a` but not under `b`.
bool hasOtherTerms(const Sharding &a, const Sharding &b) {
  return !std::ranges::includes(b.axesOf(Kind::Partial), a.axesOf(Kind::Partial));
}

void expectAllPairs(const Shape &mesh, const Shape &shape, const std::vector<Sharding> &shardings) {
  onRanks(static_cast<int>(product(mesh)), [&](Rank &rank) {
    for (const Sharding &from : shardings)
      for (const Sharding &to : shardings)
        if (!hasOtherTerms(from, to) || !hasOtherTerms(to, from))
          expectReshard(rank, {mesh, shape, ElementType::I32, from, to});
  });
}

TEST(Reshard, GoesBetweenAnyTwoShardingsOfAGrid) {
  const Placement rows = Placement::shard(0), columns = Placement::shard(1);
  const Placement zigzag = Placement::zigzag(0), sum = Placement::partial(Reduction::Sum);
  expectAllPairs({2, 2}, {7, 3, 5},
                 {{{{}, {}}},
                  {{{}, rows}},
                  {{rows, rows}},
                  {{rows, rows}, {1, 0}},
                  {{rows, columns}},
                  {{columns, Placement::zigzag(2)}},
                  {{Placement::shard(0, {0, 7}), zigzag}},
                  {{zigzag, zigzag}, {1, 0}},
                  {{Placement::onRoot(1), Placement::onRoot(0)}},
                  {{columns, Placement::onRoot(1)}},
                  {{sum, rows}},
                  {{{}, sum}},
                  {{sum, sum}}});
}

TEST(Reshard, CarriesScalarsAndEmptyTensors) {
  const Placement sum = Placement::partial(Reduction::Sum);
  for (const Shape &shape : {Shape{}, Shape{0, 2}})
    expectAllPairs(
        {1, 3}, shape,
        {{{{}, {}}}, {{{}, Placement::onRoot(2)}}, {{sum, Placement::onRoot(0)}}, {{{}, sum}}});
}

TEST(Reshard, AddsHalvesInF32AndRoundsOnce) {
  onRanks(4, [](Rank &rank) {
    const Placement sum = Placement::partial(Reduction::Sum);
    const Sharding from{{sum, sum}}, to{{{}, Placement::onRoot(1)}};
    // The least power of two to which adding 1 makes no difference, then 1, 1, and -0.
    auto expectSum = [&](ElementType type, uint16_t large, uint16_t one) {
      const std::vector<uint16_t> terms = {large, one, one, 0x8000};
      EXPECT_EQ(reshard<uint16_t>(rank, {{2, 2}, {}, type, from, to}, {terms[rank.rank()]}),
                std::vector<uint16_t>(rank.rank() % 2, large + 1));
    };
    expectSum(ElementType::F16, 0x6800, 0x3c00);
    expectSum(ElementType::BF16, 0x4380, 0x3f80);
  });
}

TEST(Reshard, PadsNewTermsWithTheIdentity) {
  onRanks(2, [](Rank &rank) {
    auto otherTerm = [&](ElementType type, Reduction reduction) {
      const Resharding resharding{
          {2}, {2}, type, {{Placement::shard(0)}}, {{Placement::partial(reduction)}}};
      return reshard<uint32_t>(rank, resharding, {5})[1 - rank.rank()];
    };
    EXPECT_EQ(otherTerm(ElementType::F32, Reduction::Sum), 0x80000000);
    EXPECT_EQ(otherTerm(ElementType::F32, Reduction::Max), 0xff800000);
    EXPECT_EQ(otherTerm(ElementType::F32, Reduction::Min), 0x7f800000);
    EXPECT_EQ(otherTerm(ElementType::I32, Reduction::Max), 0x80000000);
    EXPECT_EQ(otherTerm(ElementType::I32, Reduction::Min), 0x7fffffffU);
  });
}

} // namespace
} // namespace shardroute::runtime
