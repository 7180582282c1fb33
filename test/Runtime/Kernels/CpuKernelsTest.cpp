// The CPU's kernels for ranks that read each other's memory.

#include "Runtime/Kernels/KernelData.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

/// Every other part is laid out [row, outer], as fetched rows are.
void expectTaken(Device &device, RowsParams params, const Shape &sizes, const Integers &slots) {
  const Shape bounds = boundsOf(sizes);
  const int64_t bytes = params.rowBytes, own = std::ssize(sizes) / 2;
  params.rows = bounds.back();
  params.count = std::ssize(slots);
  const Bytes whole = randomValues<uint8_t>(params.outer * params.rows * bytes, 1, 255);
  auto rowIn = [&](int64_t outer, int64_t row) {
    return whole.begin() + (outer * params.rows + row) * bytes;
  };
  std::vector<Bytes> memory(sizes.size());
  std::vector<PartedTable::Part> parts;
  for (int64_t p = 0; p < std::ssize(sizes); ++p) {
    memory[p].resize(params.outer * sizes[p] * bytes);
    const auto *data = reinterpret_cast<const std::byte *>(memory[p].data());
    parts.push_back({data, p % 2 ? bytes : sizes[p] * bytes, p % 2 ? params.outer * bytes : bytes});
    for (int64_t outer = 0; outer < params.outer; ++outer)
      for (int64_t row = 0; row < sizes[p]; ++row)
        std::copy_n(rowIn(outer, bounds[p] + row), bytes,
                    memory[p].begin() + outer * parts[p].outerPitch + row * parts[p].rowPitch);
  }

  Bytes wanted(params.outer * params.count * bytes);
  int64_t traffic = 0;
  for (int64_t outer = 0; outer < params.outer; ++outer)
    for (int64_t i = 0; i < params.count; ++i)
      if (const int64_t row = rowOf(slots[i], params.rows, params.wrap); row >= 0) {
        std::copy_n(rowIn(outer, row), bytes, wanted.begin() + (outer * params.count + i) * bytes);
        traffic += row >= bounds[own] && row < bounds[own + 1] ? 0 : bytes;
      }
  const DeviceSlots input(device, params.slotBytes, slots);
  const DeviceBytes list(device, std::ssize(wanted));
  const PartedTable table{parts.data(), bounds.data(), std::ssize(parts), own};
  EXPECT_EQ(device.kernels().takeFromParts(params, table, input.data(), list.data()), traffic);
  EXPECT_TRUE(sameBytes(list.read(), wanted))
      << bytes << "-byte rows in " << sizes.size() << " parts";
}

TEST(TakeFromParts, FindsRowsAmongManyPartsOfWhichSomeAreEmpty) {
  onDevices([](Device &device) {
    for (const Shape &sizes :
         {Shape{0}, {9}, {0, 0, 4, 0, 0, 7, 0}, randomValues<int64_t>(150, 0, 3)}) {
      const int64_t rows = boundsOf(sizes).back();
      Integers slots = randomValues<int64_t>(1100, -rows - 1, rows);
      slots[5] = filler;
      for (int64_t bytes : {0, 1, 3, 12, 64, 200})
        for (int64_t options = 0; options < 4; ++options)
          expectTaken(device, {2, 0, 0, bytes, options & 1 ? 8 : 4, options >> 1}, sizes, slots);
      expectTaken(device, {2, 0, 0, 4, 4, 1}, sizes, {});
    }
  });
}

TEST(TakeFromParts, StreamsALargeOutputOfNarrowRows) {
  onDevices([](Device &device) {
    for (int64_t bytes : {12, 24}) {
      // The count leaves a last group that is not whole, and the second outer index unaligned.
      const Integers slots = randomValues<int64_t>((int64_t{8} << 20) / bytes + 7, 5, 99);
      expectTaken(device, {2, 0, 0, bytes, 4, 0}, {5, 95}, slots);
    }
  });
}

TEST(TakeFromParts, IsRightWhereLongStretchesStayWithinOnePart) {
  onDevices([](Device &device) {
    // Whole stretches in each part, one row too far, before all parts, and behind them.
    Integers slots;
    for (auto [low, high] :
         {std::pair(0, 4), {5, 13}, {14, 19}, {5, 14}, {14, 20}, {-6, -1}, {-1, 4}, {20, 25}}) {
      const Integers stretch = randomValues<int64_t>(1024, low, high);
      slots.insert(slots.end(), stretch.begin(), stretch.end());
    }
    for (int64_t bytes : {4, 12})
      for (int64_t wrap : {0, 1})
        expectTaken(device, {2, 0, 0, bytes, 4, wrap}, {0, 5, 0, 9, 6, 0}, slots);
  });
}

TEST(TakeFromParts, StreamsALargeOutput) {
  onDevices([](Device &device) {
    expectTaken(device, {1, 0, 0, 4096, 4, 1}, {9, 0, 11}, randomValues<int64_t>(4200, -21, 20));
  });
}

/// What one rank adds, to any row of the whole table.
struct Contribution {
  int64_t rank;
  Integers slots;
  Numbers list;
};

/// The table has the rows from `firstRow` on, among `extent`.
Bytes accumulated(Device &device, const AccumulateParams &params, int64_t firstRow, int64_t extent,
                  const std::vector<Contribution> &contributions, const Bytes &before) {
  std::vector<DeviceBytes> orders, lists;
  std::vector<Addends> all;
  for (const auto &[rank, slots, list] : contributions) {
    orders.push_back(sortedOrder(device, params.slotBytes, extent, slots));
    lists.emplace_back(device, encode(params.type, list));
    all.push_back({orders.back().data(), lists.back().data(), std::ssize(slots), rank});
  }
  const DeviceBytes table(device, before);
  device.kernels().accumulateParts(params, all.data(), nullptr, std::ssize(all), firstRow,
                                   table.data());
  return table.read();
}

void expectMergedSums(Device &device, AccumulateParams params, int64_t firstRow, bool fresh) {
  constexpr int64_t extent = 24;
  const int64_t size = params.outer * extent * params.width;
  Numbers sums = fresh ? Numbers(size, 1) : randomNumbers(params.type, size);
  auto ownPart = [&] {
    Numbers part;
    for (int64_t outer = 0; outer < params.outer; ++outer)
      std::copy_n(sums.begin() + (outer * extent + firstRow) * params.width,
                  params.rows * params.width, std::back_inserter(part));
    return encode(params.type, part);
  };
  Bytes before = ownPart();
  if (fresh) {
    makeFresh(params, 1);
    std::ranges::fill(before, stale);
  }
  AccumulateParams whole = params;
  whole.rows = extent;
  std::vector<Contribution> contributions;
  for (int64_t count : {9, 0, 14, 1, 5, 0, 7}) {
    contributions.push_back({std::ssize(contributions),
                             randomValues<int64_t>(count, -extent, extent),
                             randomNumbers(params.type, params.outer * count * params.width)});
    addByHand(whole, contributions.back().slots, contributions.back().list, sums);
  }
  EXPECT_TRUE(
      sameBytes(accumulated(device, params, firstRow, extent, contributions, before), ownPart()))
      << params.rows << " rows from " << firstRow << (fresh ? ", fresh" : "");
}

TEST(AccumulateFromRanks, AddsWhatEachOrderHasForTheTablesRows) {
  onDevices([](Device &device) {
    forEachKindOfSum([&](AccumulateParams params) {
      for (auto [firstRow, rows] : {std::pair(0, 24), {5, 11}, {20, 4}, {7, 0}})
        for (bool fresh : {false, true}) {
          params.rows = rows;
          expectMergedSums(device, params, firstRow, fresh);
        }
    });
  });
}

TEST(AccumulateFromRanks, AddsInTheOrderOfTheRanksHoweverTheyAreListed) {
  onDevices([](Device &device) {
    // A one is lost if it meets 1e8 in f32, so only the last rank's remains.
    const Numbers addends = {1, 1e8, 1, -1e8, 3};
    Integers ranks = {0, 1, 2, 3, 4};
    do {
      std::vector<Contribution> contributions;
      for (int64_t rank : ranks)
        contributions.push_back({rank, {3, 2}, {addends[rank], addends[rank]}});
      const AccumulateParams params{1, 2, 0, 1, 4, ElementType::F32, 0};
      ASSERT_EQ(accumulated(device, params, 2, 9, contributions, Bytes(8)),
                encode(params.type, Numbers{3, 3}));
    } while (std::ranges::next_permutation(ranks).found);
  });
}

} // namespace
} // namespace shardroute::runtime
