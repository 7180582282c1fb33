#include "Runtime/Kernels/KernelData.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

namespace shardroute::runtime {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float notANumber = std::numeric_limits<float>::quiet_NaN();

/// Sorts `slots`, and adds `list` to `table` with them.
template <typename T, typename Slot = int32_t>
std::vector<T> added(Device &device, ElementType type, const std::vector<T> &table,
                     const std::vector<Slot> &slots, const std::vector<T> &list, int64_t width = 1,
                     int64_t outer = 1, bool widenF32 = true) {
  int64_t count = std::ssize(slots), rows = std::ssize(table) / width / outer;
  SortParams sort{count, rows, sizeof(Slot), 0};
  AccumulateParams sum{outer, rows, count, width, sizeof(Slot), type, widenF32};
  DLDeviceType kind = device.location().device_type;
  DeviceArray<T> deviceTable(device, table), deviceList(device, list);
  DeviceArray<Slot> deviceSlots(device, slots), order(device, 2 * count);
  DeviceArray<uint8_t> sortScratch(device, scratchBytes(kind, sort), 0xff);
  DeviceArray<uint8_t> sumScratch(device, scratchBytes(kind, sum), 0xff);
  device.kernels().sort(sort, deviceSlots.data(), order.data(), sortScratch.data());
  device.kernels().accumulate(sum, deviceList.data(), {}, order.data(), deviceTable.data(),
                              sumScratch.data());
  return deviceTable.read();
}

template <typename T, typename Slot = int32_t>
void expectSums(Device &device, ElementType type, int64_t rows, int64_t count, int64_t width) {
  constexpr int64_t outer = 2;
  auto table = randomValues<T>(outer * rows * width, -9, 9), wanted = table;
  auto list = randomValues<T>(outer * count * width, -9, 9);
  auto slots = randomValues<Slot>(count, -1, rows);
  for (int64_t i = 0; i < std::ssize(list); ++i)
    if (int64_t row = rowOf(slots[i / width % count], rows, false); row >= 0)
      wanted[(i / width / count * rows + row) * width + i % width] += list[i];
  EXPECT_EQ(added(device, type, table, slots, list, width, outer), wanted)
      << toString(type) << ", width " << width;
}

TEST(Accumulate, SumsEveryWidthAndType) {
  onDevices([](Device &device) {
    for (int64_t width : {1, 2, 3, 4, 5, 64, 1030})
      expectSums<float>(device, ElementType::F32, 20, 30, width);
    expectSums<float>(device, ElementType::F32, 3, 0, 3);
    expectSums<float>(device, ElementType::F32, 2, 5000, 3);
    expectSums<double, int64_t>(device, ElementType::F64, 9, 99, 3);
    expectSums<int8_t>(device, ElementType::I8, 9, 99, 3);
    expectSums<int16_t>(device, ElementType::I16, 9, 99, 3);
    expectSums<int32_t>(device, ElementType::I32, 9, 99, 3);
    expectSums<int64_t>(device, ElementType::I64, 9, 99, 3);
    // Rows that are whole vectors.
    expectSums<double, int64_t>(device, ElementType::F64, 2, 199, 4);
    expectSums<int8_t>(device, ElementType::I8, 2, 199, 32);
    expectSums<int16_t>(device, ElementType::I16, 2, 199, 16);
  });
}

TEST(Accumulate, HotRowsOfAnyLengthAndPlaceLoseNoEntry) {
  onDevices([](Device &device) {
    // Segments that start and end on, just before and just after multiples of powers of 16.
    const std::vector<int64_t> lengths = {16, 15, 1, 224, 256, 17, 3567, 4096, 1, 8192, 273};
    std::vector<int32_t> slots;
    for (size_t row = 0; row < lengths.size(); ++row)
      slots.insert(slots.end(), lengths[row], static_cast<int32_t>(row));
    slots.insert(slots.end(), 300, -1);
    std::ranges::shuffle(slots, std::mt19937_64(slots.size()));
    for (int64_t width : {3, 4}) {
      auto list = randomValues<float>(std::ssize(slots) * width, -9, 9);
      std::vector<float> table(lengths.size() * width), wanted = table;
      for (int64_t i = 0; i < std::ssize(list); ++i)
        if (slots[i / width] >= 0)
          wanted[slots[i / width] * width + i % width] += list[i];
      EXPECT_EQ(added(device, ElementType::F32, table, slots, list, width), wanted);
    }
  });
}

TEST(Accumulate, GivesTheSameBitsEveryTime) {
  onDevices([](Device &device) {
    auto slots = randomValues<int32_t>(3000, 0, 2);
    auto list = randomValues<float>(3000, -999999, 999999);
    for (float &value : list)
      value = 1 / (value + 0.5F);
    auto sums = [&] {
      return added<float>(device, ElementType::F32, {0, 0, 0}, slots, list, 1, 1, false);
    };
    EXPECT_EQ(sums(), sums());
  });
}

TEST(Accumulate, IntegersWrapAndBooleansAreOred) {
  onDevices([](Device &device) {
    EXPECT_EQ(added<int64_t>(device, ElementType::I64, {INT64_MAX}, {0}, {1})[0], INT64_MIN);
    EXPECT_EQ(added<uint8_t>(device, ElementType::I1, {1, 0, 0}, {0, 1, 1, 2}, {1, 1, 1, 0}),
              (std::vector<uint8_t>{1, 1, 0}));
  });
}

TEST(Accumulate, NarrowsEachSumOnce) {
  onDevices([](Device &device) {
    EXPECT_EQ(added<float>(device, ElementType::F32, {1e8}, {0, 0}, {1, -1e8})[0], 1);
    EXPECT_EQ(added<float>(device, ElementType::F32, {0}, {0, 0}, {1e8, 1}, 1, 1, false)[0], 1e8);
    // 4,099 ones. Added in their own types, they would stop at 2,048 and at 256.
    for (int64_t width : {1, 8}) {
      auto sumOfOnes = [&](ElementType type, uint16_t one) {
        return added(device, type, std::vector<uint16_t>(width), std::vector<int32_t>(4099, 0),
                     std::vector<uint16_t>(4099 * width, one), width)
            .back();
      };
      EXPECT_EQ(sumOfOnes(ElementType::F16, 0x3c00), 0x6c01);
      EXPECT_EQ(sumOfOnes(ElementType::BF16, 0x3f80), 0x4580);
    }
  });
}

TEST(Accumulate, SkipsFillerAndLeavesOtherRowsTheirBits) {
  onDevices([](Device &device) {
    const uint32_t signalling = 0x7f800123, negativeZero = 0x80000000;
    auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
    EXPECT_EQ(added<uint32_t>(device, ElementType::F32, {signalling, negativeZero, 0, negativeZero},
                              {-1, 2, 4, 3},
                              {bits(notANumber), bits(5), bits(infinity), negativeZero}),
              (std::vector<uint32_t>{signalling, negativeZero, bits(5), negativeZero}));
  });
}

/// What an owner adds: its own addends, and then a row for each request that it has received.
struct Addends {
  Integers slots;
  Numbers list;
  Integers requests;
  /// [request, outer, width]
  Numbers received;
};

Addends randomAddends(const AccumulateParams &params, int64_t listed, int64_t requests) {
  const int64_t size = params.outer * params.width;
  return {randomValues<int64_t>(listed, -params.rows - 1, params.rows),
          randomNumbers(params.type, listed * size),
          randomValues<int64_t>(requests, -params.rows, params.rows),
          randomNumbers(params.type, requests * size)};
}

/// The table is fresh if there is a value for that. The units start `skew` bytes off alignment.
void expectAdded(Device &device, AccumulateParams params, const Addends &addends,
                 std::optional<double> fresh = {}, int64_t skew = 0) {
  const int64_t unitSize = params.outer * params.width, size = params.rows * unitSize;
  const int64_t unitBytes = unitSize * byteWidth(params.type);
  Numbers sums = fresh ? Numbers(size, *fresh) : randomNumbers(params.type, size);
  const DeviceBytes table(device, fresh ? Bytes(params.rows * unitBytes, stale)
                                        : encode(params.type, sums));
  if (fresh)
    makeFresh(params, *fresh);
  addByHand(params, addends.slots, addends.list, sums);

  Integers terms;
  Bytes units;
  for (int64_t k = 0; k < std::ssize(addends.requests); ++k) {
    const int64_t request = addends.requests[k];
    const auto row = std::span(addends.received).subspan(k * unitSize, unitSize);
    addByHand(params, {request}, {row.begin(), row.end()}, sums);
    const Bytes bytes = encode(request < 0 ? accumulatorOf(params) : params.type, row);
    units.insert(units.end(), bytes.begin(), bytes.end());
    if (k % 5 == 4)
      units.insert(units.end(), unitBytes, stale);
    terms.push_back(request);
    terms.resize(units.size() / unitBytes, filler);
  }
  Integers slots = addends.slots;
  slots.insert(slots.end(), terms.begin(), terms.end());
  params.count = std::ssize(slots);
  params.units = std::ssize(terms);

  const DeviceBytes list(device, encode(params.type, addends.list)),
      deviceUnits(device, units, skew);
  const DeviceBytes order = sortedOrder(device, params.slotBytes, params.rows, slots);
  const DeviceBytes scratch = scratchFor(device, params);
  const DeviceSlots deviceTerms(device, params.slotBytes, terms);
  device.kernels().accumulate(params, list.data(), {deviceUnits.data(), deviceTerms.data()},
                              order.data(), table.data(), scratch.data());
  EXPECT_TRUE(sameBytes(table.read(), encode(params.type, sums)))
      << params.rows << " rows, " << params.count << " entries, " << params.units << " units";
}

TEST(Accumulate, AddsReceivedAddendsAndSubtotalsAfterTheList) {
  onDevices([](Device &device) {
    forEachKindOfSum([&](AccumulateParams params) {
      params.rows = 14;
      for (int64_t listed : {0, 11})
        expectAdded(device, params, randomAddends(params, listed, 13));
    });
  });
}

TEST(Accumulate, AddsUnitsToHotRowsAtAnyAlignment) {
  onDevices([](Device &device) {
    for (ElementType type : {ElementType::F16, ElementType::F32, ElementType::I32})
      for (int64_t width : {3, 8})
        for (int64_t skew : {int64_t{0}, byteWidth(type)}) {
          const AccumulateParams params{2, 2, 0, width, 4, type, 1};
          expectAdded(device, params, randomAddends(params, 700, 1500), {}, skew);
        }
  });
}

TEST(Accumulate, KeepsAllTheBitsOfAReceivedSubtotal) {
  onDevices([](Device &device) {
    for (auto [type, large] : {std::pair(ElementType::F32, 0x1p30),
                               {ElementType::F16, 0x1p13},
                               {ElementType::BF16, 0x1p13}})
      for (int64_t width : {1, 8})
        expectAdded(device, {1, 1, 0, width, 4, type, 1},
                    {{0}, Numbers(width, -large), {-1}, Numbers(width, large + 1)});
  });
}

TEST(Accumulate, WritesAllOfAFreshTableAndReadsNone) {
  onDevices([](Device &device) {
    forEachKindOfSum([&](AccumulateParams params) {
      for (double value : {0, 3}) {
        expectAdded(device, params, randomAddends(params, 2, 0), value);
        AccumulateParams some = params;
        some.rows = 19;
        expectAdded(device, some, {}, value);
        expectAdded(device, some, randomAddends(some, 12, 4), value);
      }
    });
  });
}

TEST(Accumulate, KeepsTheSignOfZeroInAFreshTable) {
  onDevices([](Device &device) {
    for (ElementType type :
         {ElementType::F16, ElementType::BF16, ElementType::F32, ElementType::F64})
      for (int64_t width : {1, 8})
        for (double zero : {0.0, -0.0})
          expectAdded(device, {1, 5, 0, width, 4, type, 1},
                      {{0, 1, 1}, Numbers(3 * width, -0.0), {-2}, Numbers(width, -0.0)}, zero);
  });
}

TEST(Accumulate, LargeFreshTablesAreRightWhetherOrNotTheyCanStream) {
  onDevices([](Device &device) {
    // Just above 16 MiB: rows of one tile, of two, and of no whole number of cache lines.
    for (auto [width, value] : {std::pair(16, 0), {1040, 3}, {1041, 0}}) {
      const AccumulateParams params{2, (1 << 20) / width + 1, 0, width, 4, ElementType::F64};
      expectAdded(device, params, randomAddends(params, 300, 40), value);
    }
  });
}

template <typename T>
std::vector<T> reduced(Device &device, ElementType type, Reduction reduction, int64_t terms,
                       const std::vector<T> &values) {
  int64_t count = std::ssize(values) / terms;
  DeviceArray<T> input(device, values), result(device, count);
  device.kernels().reduce({terms, count, type, reduction}, input.data(), result.data());
  return result.read();
}

TEST(Reduce, CombinesTermsElementByElement) {
  onDevices([](Device &device) {
    for (int64_t count : {700, 704}) {
      auto terms = randomValues<int16_t>(2 * count, -99, 99);
      std::vector<int16_t> sums(count), least(count), most(count);
      for (int64_t i = 0; i < count; ++i) {
        sums[i] = static_cast<int16_t>(terms[i] + terms[count + i]);
        std::tie(least[i], most[i]) = std::minmax(terms[i], terms[count + i]);
      }
      EXPECT_EQ(reduced(device, ElementType::I16, Reduction::Sum, 2, terms), sums);
      EXPECT_EQ(reduced(device, ElementType::I16, Reduction::Min, 2, terms), least);
      EXPECT_EQ(reduced(device, ElementType::I16, Reduction::Max, 2, terms), most);
    }
  });
}

TEST(Reduce, KeepsNaNAndAddsHalvesInF32) {
  onDevices([](Device &device) {
    for (Reduction reduction : {Reduction::Max, Reduction::Min})
      for (float value :
           reduced<float>(device, ElementType::F32, reduction, 2, {notANumber, 1, 1, notANumber}))
        EXPECT_TRUE(std::isnan(value));
    // 2,048 + 1 + 1
    EXPECT_EQ(
        reduced<uint16_t>(device, ElementType::F16, Reduction::Sum, 3, {0x6800, 0x3c00, 0x3c00})[0],
        0x6801);
  });
}

} // namespace
} // namespace shardroute::runtime
