// The kernels of pooled lookups: `checkBags`, `bagEntries`, `pool` and `unpool`.

#include "Runtime/Kernels/KernelData.h"

#include <algorithm>
#include <cmath>

namespace shardroute::runtime {
namespace {

using Bounds = BagsParams::Bounds;

constexpr int64_t extent = 11, ignored = 3;

/// Some positions are bad, and with lengths or offsets some entries lie in no bag.
struct Bags {
  Bags(Bounds kind, int64_t count, int64_t width, std::mt19937 &dice)
      : params{count,           count * width, width,          kind,   4 << dice() % 2,
               4 << dice() % 2, extent,        dice() % 4 > 0, ignored},
        index(randomValues<int64_t>(params.entries, -1, extent)) {
    int64_t end = std::min<int64_t>(params.entries, 1);
    if (kind == Bounds::Offsets) {
      params.rowEntries = params.entries;
      bounds.push_back(end);
    }
    for (int64_t bag = 0; bag < count; ++bag) {
      const int64_t length =
          kind == Bounds::Rows ? width : std::max<int64_t>(width - 1 - bag % 4, 0);
      const int64_t begin = kind == Bounds::Offsets ? end : bag * width;
      end = begin + length;
      if (kind != Bounds::Rows)
        bounds.push_back(kind == Bounds::Offsets ? end : length);
      asked.emplace_back();
      for (int64_t entry = begin; entry < end; ++entry)
        if (!params.hasIgnore || index[entry] != ignored)
          asked.back().push_back(entry);
    }
  }

  BagsParams params;
  Integers index, bounds;
  /// Each bag's entries that are not ignored.
  std::vector<Integers> asked;
};

struct DeviceBags {
  DeviceBags(Device &device, const BagsParams &params, const Integers &index,
             const Integers &bounds)
      : index(device, params.indexBytes, index), bounds(device, params.boundsBytes, bounds) {}

  BagInputs with(const void *weights) const { return {index.data(), bounds.data(), weights}; }

  DeviceSlots index, bounds;
};

/// No bags, empty ones, a few, more than the CPU lists at once, and ones longer than that list.
void forEachKindOfBags(const std::function<void(Device &, const Bags &, std::mt19937 &)> &body) {
  onDevices([&](Device &device) {
    std::mt19937 dice(1); // NOLINT(bugprone-random-generator-seed): every run has the same cases.
    for (Bounds kind : {Bounds::Rows, Bounds::Lengths, Bounds::Offsets})
      for (auto [count, width] : {std::pair(0, 3), {4, 0}, {5, 4}, {300, 3}, {2, 1300}}) {
        SCOPED_TRACE(testing::Message() << count << " bags of up to " << width
                                        << ", bounds of kind " << static_cast<int>(kind));
        body(device, Bags(kind, count, width, dice), dice);
      }
  });
}

/// Each pooling on some of the table's rows, with a type and a width by chance.
void forEachPooling(const std::function<void(Device &, const Bags &, PoolParams, bool)> &body) {
  forEachKindOfBags([&](Device &device, const Bags &bags, std::mt19937 &dice) {
    using enum ElementType;
    auto oneOf = [&]<typename T>(std::initializer_list<T> all) {
      return all.begin()[dice() % all.size()];
    };
    const bool isSmall = bags.params.entries <= 20;
    for (auto [pooling, weighted] : {std::pair(Pooling::Sum, false),
                                     {Pooling::Sum, true},
                                     {Pooling::Mean, false},
                                     {Pooling::Max, false}})
      for (int round = 0; round < (isSmall ? 3 : 1); ++round) {
        const PoolParams params{bags.params,
                                pooling,
                                weighted,
                                2,
                                oneOf({0, 1, 6, 6, 9}),
                                isSmall ? oneOf({0, 3, 75, 1032}) : oneOf({1, 4, 9}),
                                oneOf({F16, BF16, F32, F32, F64}),
                                oneOf({0, 1})};
        SCOPED_TRACE(testing::Message()
                     << "pooling " << static_cast<int>(pooling) << (weighted ? ", weighted" : "")
                     << ", [" << params.rows << ", " << params.width << "] of "
                     << toString(params.type));
        body(device, bags, params, oneOf({false, true}));
      }
  });
}

/// The entry's row among those that the table has, or -1.
int64_t ownRow(const PoolParams &params, int64_t position) {
  return rowOf(position - params.firstRow, params.rows, /*wrap=*/false);
}

TEST(BagEntries, KeepsOnlyThePositionsThatCount) {
  forEachKindOfBags([](Device &device, const Bags &bags, std::mt19937 &dice) {
    Integers positions(bags.params.entries, -1), counts;
    for (const Integers &entries : bags.asked) {
      counts.push_back(std::ssize(entries));
      for (int64_t entry : entries)
        positions[entry] = rowOf(bags.index[entry], extent, /*wrap=*/false);
    }
    const BagEntriesParams params{bags.params, 4 << dice() % 2};
    const DeviceBags inputs(device, bags.params, bags.index, bags.bounds);
    const DeviceSlots found(device, params.positionBytes, Integers(positions.size(), 7));
    const DeviceArray<int64_t> foundCounts(device, bags.params.count, 7);
    device.kernels().bagEntries(params, inputs.with(nullptr), found.data(), foundCounts.data());
    EXPECT_EQ(found.read(), positions);
    EXPECT_EQ(foundCounts.read(), counts);
  });
}

TEST(Pool, FoldsTheOwnRowsOfEachBag) {
  forEachPooling([](Device &device, const Bags &bags, PoolParams params, bool varies) {
    // Gathered rows give the final result, and an owner's rows may give subtotals.
    (params.rows < 9 ? params.subtotals : params.gathered) = varies;
    if (params.gathered) {
      params.firstRow = 0;
      params.rows = extent;
    }
    const int64_t width = params.width, entries = bags.params.entries;
    const ElementType wide = accumulatorOf({.type = params.type, .widenF32 = params.widenF32});
    const Numbers table =
        randomNumbers(params.type, (params.gathered ? entries : params.rows) * width);
    const Numbers weights = randomValues<double>(params.weighted ? entries : 0, -2, 3);
    const bool isMax = params.pooling == Pooling::Max;
    Numbers wanted;
    for (const Integers &asked : bags.asked)
      for (int64_t column = 0; column < width; ++column) {
        double total = isMax && !asked.empty() ? -HUGE_VAL : 0;
        for (int64_t entry : asked)
          if (const int64_t row = ownRow(params, bags.index[entry]); row >= 0) {
            const double term = table[(params.gathered ? entry : row) * width + column];
            total = isMax ? std::max(total, term)
                          : total + term * (params.weighted ? weights[entry] : 1);
          }
        if (params.pooling == Pooling::Mean && !asked.empty())
          total /= static_cast<double>(asked.size());
        wanted.push_back(wide == ElementType::F32 ? static_cast<float>(total) : total);
      }
    const Bytes bytes = encode(params.subtotals ? wide : params.type, wanted);
    const DeviceBags inputs(device, bags.params, bags.index, bags.bounds);
    const DeviceBytes rows(device, encode(params.type, table)),
        factors(device, encode(params.type, weights)), pooled(device, std::ssize(bytes));
    device.kernels().pool(params, rows.data(), inputs.with(factors.data()), pooled.data());
    EXPECT_TRUE(sameBytes(pooled.read(), bytes));
  });
}

TEST(Probe, MultipliesEachOwnRowWithItsBags) {
  forEachPooling([](Device &device, const Bags &bags, PoolParams params, bool) {
    if (params.pooling != Pooling::Sum || params.weighted)
      return;
    params.widenF32 = 1;
    const int64_t width = params.width;
    const Numbers table = randomValues<double>(params.rows * width, -9, 9),
                  probes = randomValues<double>(bags.params.count * width, -9, 9);
    Numbers wanted(bags.params.entries);
    for (int64_t bag = 0; bag < bags.params.count; ++bag)
      for (int64_t entry : bags.asked[bag])
        if (const int64_t row = ownRow(params, bags.index[entry]); row >= 0)
          for (int64_t column = 0; column < width; ++column)
            wanted[entry] += table[row * width + column] * probes[bag * width + column];
    const Bytes bytes = encode(accumulatorOf({.type = params.type, .widenF32 = 1}), wanted);
    const DeviceBags inputs(device, bags.params, bags.index, bags.bounds);
    const DeviceBytes rows(device, encode(params.type, table)),
        ofBags(device, encode(params.type, probes)), found(device, std::ssize(bytes));
    device.kernels().probe(params, rows.data(), inputs.with(nullptr), ofBags.data(), found.data());
    EXPECT_TRUE(sameBytes(found.read(), bytes));
  });
}

TEST(Unpool, AddsEachBagToItsOwnRows) {
  forEachPooling([](Device &device, const Bags &bags, PoolParams pool, bool fresh) {
    if (pool.pooling == Pooling::Max)
      return;
    // Shares of a mean are inexact, which narrowing hides as long as no sum is zero.
    const bool isMean = pool.pooling == Pooling::Mean;
    if (isMean) {
      pool.type = ElementType::F32;
      pool.widenF32 = 1;
    }
    const int64_t width = pool.width;
    AccumulateParams start{.type = pool.type};
    makeFresh(start, 0.5);
    Numbers table = randomNumbers(pool.type, pool.rows * width),
            list = randomValues<double>(bags.params.count * width, -9, 9);
    for (double &element : table)
      element = fresh ? 0.5 : element + 0.5;
    const DeviceBytes found = fresh ? DeviceBytes(device, pool.rows * width * byteWidth(pool.type))
                                    : DeviceBytes(device, encode(pool.type, table));
    const Numbers weights = randomValues<double>(pool.weighted ? bags.params.entries : 0, -2, 3);
    for (int64_t bag = 0; bag < bags.params.count; ++bag)
      for (int64_t column = 0; column < width; ++column) {
        double &addend = list[bag * width + column];
        for (int64_t entry : bags.asked[bag])
          if (const int64_t row = ownRow(pool, bags.index[entry]); row >= 0)
            table[row * width + column] += addend * (pool.weighted ? weights[entry] : 1);
        addend *= isMean ? static_cast<double>(bags.asked[bag].size()) : 1;
      }
    const UnpoolParams params{pool, fresh, start.freshBits};
    const DeviceBags inputs(device, bags.params, bags.index, bags.bounds);
    const DeviceBytes addends(device, encode(pool.type, list)),
        factors(device, encode(pool.type, weights)), scratch = scratchFor(device, params);
    device.kernels().unpool(params, addends.data(), inputs.with(factors.data()), found.data(),
                            scratch.data());
    EXPECT_TRUE(sameBytes(found.read(), encode(pool.type, table)));
  });
}

/// Checks two bags, and then runs the other kernels on them, which must stay in bounds.
void expectFault(Bounds kind, const Integers &index, const Integers &bounds, const Fault &wanted) {
  onDevices([&](Device &device) {
    const BagsParams bags{2, 6, kind == Bounds::Offsets ? 6 : 3, kind, 4, 8, extent, 1, -100};
    const DeviceBags inputs(device, bags, index, bounds);
    const DeviceArray<Fault> status(device, 1);
    const DeviceArray<int64_t> word(device, 1, -1);
    for (int64_t site : {5, 6})
      device.kernels().checkBags({bags, site}, inputs.with(nullptr), word.data(), status.data());
    auto fields = [](const Fault &fault) {
      return Integers{fault.checksPassed, fault.site,      fault.position,
                      fault.extent,       fault.positions, static_cast<int64_t>(fault.kind)};
    };
    EXPECT_EQ(fields(status.read()[0]), fields(wanted));

    const UnpoolParams params{{bags, Pooling::Mean, 0, 0, extent, 1, ElementType::F32}};
    const DeviceArray<float> table(device, extent), pooled(device, 2, 7);
    const DeviceBytes scratch = scratchFor(device, params);
    device.kernels().pool(params.pool, table.data(), inputs.with(nullptr), pooled.data());
    device.kernels().unpool(params, pooled.data(), inputs.with(nullptr), table.data(),
                            scratch.data());
    EXPECT_EQ(table.read(), std::vector<float>(extent));
  });
}

TEST(CheckBags, ReportsTheFirstBadBoundOrElsePosition) {
  const Integers index = {0, -100, 99, 10, -1, 11};
  expectFault(Bounds::Lengths, index, {2, 1}, {.checksPassed = 2});
  expectFault(Bounds::Offsets, index, {3, 3, 4}, {.checksPassed = 2});
  expectFault(Bounds::Rows, index, {}, {0, 5, 99, extent});
  expectFault(Bounds::Lengths, index, {2, 3}, {0, 5, -1, extent});
  expectFault(Bounds::Offsets, index, {5, 6, 6}, {0, 5, 11, extent});
  for (int64_t length : {int64_t{-1}, int64_t{4}, INT64_MAX})
    expectFault(Bounds::Lengths, index, {3, length}, {0, 5, length, 3, 0, FaultKind::Length});
  for (int64_t offset : {int64_t{-1}, int64_t{7}, INT64_MAX})
    expectFault(Bounds::Offsets, index, {0, offset, 2}, {0, 5, offset, 6, 0, FaultKind::Offset});
  expectFault(Bounds::Offsets, index, {0, 6, 1}, {0, 5, 1, 6, 0, FaultKind::DecreasingOffset});
}

} // namespace
} // namespace shardroute::runtime
