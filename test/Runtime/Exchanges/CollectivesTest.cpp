#include "shardroute/Runtime/Exchanges/Collectives.h"

#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::runtime {
namespace {

using Target = MoveParams::Target;

/// A rectangle of the test's 7 x 6 matrix.
struct Box {
  Shape offset, shape;
};

struct Cut {
  int dim;
  Shape bounds;

  Box box(int rank) const {
    Box box{{0, 0}, {7, 6}};
    box.offset[dim] = bounds[rank];
    box.shape[dim] = bounds[rank + 1] - bounds[rank];
    return box;
  }
};

Box wholeMatrix() { return {{0, 0}, {7, 6}}; }

/// Default cuts of both dimensions, and ones that leave the first rank empty.
std::vector<Cut> cutsFor(int ranks) {
  std::vector<Cut> cuts;
  for (int dim : {0, 1}) {
    Shape sizes = defaultSizes(7 - dim, ranks), late = {0};
    cuts.push_back({dim, boundsOf(sizes)});
    std::ranges::copy(defaultSizes(7 - dim, ranks - 1 + (ranks == 1)), std::back_inserter(late));
    if (ranks > 1)
      cuts.push_back({dim, boundsOf(late)});
  }
  return cuts;
}

std::vector<int32_t> valuesIn(const Box &box, int32_t factor = 1) {
  std::vector<int32_t> values;
  for (int64_t row = 0; row < box.shape[0]; ++row)
    for (int64_t column = 0; column < box.shape[1]; ++column)
      values.push_back(factor *
                       static_cast<int32_t>((box.offset[0] + row) * 10 + box.offset[1] + column));
  return values;
}

Slab around(const Box &box, int dim) {
  return dim == 0 ? Slab{1, box.shape[0], box.shape[1] * 4} : Slab{box.shape[0], box.shape[1], 4};
}

/// Runs `collective(input, output, scratch)` on the device, and returns the output.
template <typename Collective>
std::vector<int32_t> outputOf(Rank &rank, const std::vector<int32_t> &values, const Box &result,
                              int64_t scratchBytes, Collective collective) {
  DeviceArray<int32_t> input(rank.device(), values),
      output(rank.device(), product(result.shape), -1);
  DeviceArray<uint8_t> scratch(rank.device(), scratchBytes);
  collective(input.raw(), output.raw(), scratch.raw());
  EXPECT_THAT(rank.communicator().drain(), isOk());
  return output.read();
}

void expectMove(Rank &rank, Target target, const Cut &from, const Cut &to) {
  Box before = from.box(rank.rank());
  Box after = target == Target::Everywhere ? wholeMatrix() : to.box(rank.rank());
  MoveParams params{CollectiveKind::AllToAll, target, around(before, to.dim),
                    around(after, from.dim)};
  auto collective = [&](auto... buffers) {
    move(rank, params, from.bounds.data(), to.bounds.data(), buffers...);
  };
  EXPECT_EQ(outputOf(rank, valuesIn(before), after, params.scratchBytes(), collective),
            valuesIn(after));
}

TEST(Collectives, MoveBetweenAnyTwoCuts) {
  onWorldsOfAllSizes([](Rank &rank) {
    for (const Cut &from : cutsFor(rank.size()))
      for (const Cut &to : cutsFor(rank.size()))
        expectMove(rank, from.dim == to.dim ? Target::SameDim : Target::OtherDim, from, to);
  });
}

TEST(Collectives, AssembleAnyCutEverywhere) {
  onWorldsOfAllSizes([](Rank &rank) {
    for (const Cut &from : cutsFor(rank.size()))
      expectMove(rank, Target::Everywhere, from, from);
  });
}

TEST(Collectives, SliceAndReduceScatterToAnyCut) {
  onWorldsOfAllSizes([](Rank &rank) {
    for (const Cut &cut : cutsFor(rank.size())) {
      Box mine = cut.box(rank.rank());
      CombineParams params{ElementType::I32, Reduction::Sum, around(wholeMatrix(), cut.dim),
                           mine.shape[cut.dim], rank.size()};
      auto slice = [&](std::byte *input, std::byte *output, std::byte *) {
        sliceOwnBlock(rank, params.input, cut.bounds.data(), input, output);
      };
      auto reduce = [&](auto... buffers) {
        reduceScatter(rank, params, cut.bounds.data(), buffers...);
      };
      EXPECT_EQ(outputOf(rank, valuesIn(wholeMatrix()), mine, 0, slice), valuesIn(mine));
      EXPECT_EQ(outputOf(rank, valuesIn(wholeMatrix(), rank.rank() + 1), mine,
                         params.scratchBytes(), reduce),
                valuesIn(mine, rank.size() * (rank.size() + 1) / 2));
    }
  });
}

TEST(Collectives, AllReduceIsOneCollective) {
  onWorldsOfAllSizes([](Rank &rank) {
    Shape sizes = defaultSizes(42, rank.size()), bounds = boundsOf(sizes);
    CombineParams params{ElementType::I32, Reduction::Max, {1, 42, 4}, sizes[0], rank.size()};
    auto collective = [&](auto... buffers) { allReduce(rank, params, bounds.data(), buffers...); };
    EXPECT_EQ(outputOf(rank, valuesIn(wholeMatrix(), rank.rank() + 1), wholeMatrix(),
                       params.scratchBytes(), collective),
              valuesIn(wholeMatrix(), rank.size()));
    EXPECT_EQ(rank.communicator().traffic().collectives, 1);
  });
}

} // namespace
} // namespace shardroute::runtime
