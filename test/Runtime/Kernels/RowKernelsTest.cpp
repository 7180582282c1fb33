#include "Runtime/Kernels/KernelData.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

constexpr uint8_t untouched = 0xee;

/// Checks `take`, and `put` too where it applies. Buffers start `skew` bytes off their alignment.
template <typename Slot>
void expectRowsMove(Device &device, RowsParams params, int64_t skew = 0) {
  params.slotBytes = sizeof(Slot);
  const int64_t present = params.rows - params.absentFront - params.absentBack;
  const int64_t bytes = params.rowBytes, places = present * (params.perEntry ? params.count : 1);
  auto slots = randomValues<Slot>(params.count, -params.rows - 1, params.rows);
  auto table = randomValues<uint8_t>(skew + params.outer * places * bytes, 0, 255);
  std::vector<uint8_t> list(skew + params.outer * params.count * bytes, untouched);
  std::vector<uint8_t> putBack(table.size(), untouched);
  DeviceArray<uint8_t> deviceTable(device, table), deviceList(device, list);
  DeviceArray<Slot> deviceSlots(device, slots);

  for (int64_t outer = 0; outer < params.outer; ++outer) {
    for (int64_t i = 0; i < params.count; ++i) {
      int64_t row = rowOf(slots[i], params.rows, params.wrap) - params.absentFront;
      int64_t place =
          skew + (outer * places + (params.perEntry ? row * params.count + i : row)) * bytes;
      int64_t line = params.listByEntry ? i * params.outer + outer : outer * params.count + i;
      auto entry = list.begin() + skew + line * bytes;
      if (row >= 0 && row < present) {
        std::copy_n(table.begin() + place, bytes, entry);
        std::copy_n(entry, bytes, putBack.begin() + place);
      } else if (params.zeroFiller) {
        std::fill_n(entry, bytes, 0);
      }
    }
  }
  device.kernels().take(params, deviceTable.raw() + skew, deviceSlots.data(),
                        deviceList.raw() + skew);
  EXPECT_TRUE(deviceList.read() == list) << "take of " << bytes << "-byte rows";
  if (!params.perEntry)
    return;
  DeviceArray<uint8_t> target(device, std::ssize(table), untouched);
  device.kernels().put(params, deviceList.raw() + skew, deviceSlots.data(), target.raw() + skew);
  EXPECT_TRUE(target.read() == putBack) << "put of " << bytes << "-byte rows";
}

TEST(Rows, OfEveryWidthMoveAndFillerIsNeverWritten) {
  onDevices([](Device &device) {
    for (int64_t bytes : {0, 1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 64, 128, 256, 528})
      for (int64_t perEntry : {0, 1})
        expectRowsMove<int32_t>(device, {2, 5, 70, bytes, 0, 1, perEntry, 0});
  });
}

TEST(Rows, HonourEveryCombinationOfOptions) {
  onDevices([](Device &device) {
    for (int64_t options = 0; options < 8; ++options) {
      for (auto [rows, count] : {std::pair(0, 3), {3, 0}, {40, 2100}}) {
        RowsParams params{1, rows, count, 12, 0, options & 1, options >> 1 & 1, options >> 2};
        expectRowsMove<int32_t>(device, params);
        expectRowsMove<int64_t>(device, params);
      }
    }
  });
}

TEST(Rows, CanBeListedByEntry) {
  onDevices([](Device &device) {
    for (int64_t outer : {0, 1, 3})
      for (int64_t bytes : {3, 12, 64})
        for (int64_t zeroFiller : {0, 1}) {
          expectRowsMove<int32_t>(device, {outer, 5, 1100, bytes, 0, 1, 0, zeroFiller, 0, 0, 1});
          expectRowsMove<int64_t>(device, {outer, 5, 70, bytes, 0, 0, 0, zeroFiller, 1, 1, 1});
        }
    expectRowsMove<int32_t>(device, {2, 50, 2100, 4096, 0, 1, 0, 1, 0, 0, 1});
  });
}

TEST(Rows, ThatTheTableLacksAreFiller) {
  onDevices([](Device &device) {
    for (auto [front, back] : {std::pair(2, 0), {0, 3}, {1, 3}, {5, 0}})
      expectRowsMove<int32_t>(device, {2, 5, 70, 12, 0, 1, 1, 1, front, back});
  });
}

TEST(Rows, NeedNoMoreAlignmentThanTheirElements) {
  onDevices([](Device &device) {
    for (int64_t skew : {1, 4, 8})
      expectRowsMove<int32_t>(device, {1, 9, 50, 64, 0, 1, 1, 1}, skew);
  });
}

TEST(Rows, LargeOutputsAreRightWhetherOrNotTheyCanStream) {
  onDevices([](Device &device) {
    for (int64_t skew : {0, 4})
      expectRowsMove<int32_t>(device, {1, 50, 4200, 4096, 0, 1, 0, 1}, skew);
  });
}

TEST(Rows, AreFoundMoreThan4GiBIntoATable) {
  onDevices([](Device &device) {
    // Three-byte rows, so that offsets pass 32 bits whether they count bytes or accesses.
    constexpr int64_t width = 3, rows = 1500000000;
    Buffer table = valueOf(device.allocate(rows * width));
    device.fill({width, 1, 5}, table.get() + (rows - 1) * width);
    const SortParams sort{1, rows, 4, 0};
    const AccumulateParams sum{1, rows, 1, width, 4, ElementType::I8, 0};
    const DLDeviceType kind = device.location().device_type;
    DeviceArray<int32_t> slots(device, 1, rows - 1), order(device, 2);
    DeviceArray<uint8_t> list(device, {1, 2, 3});
    DeviceArray<uint8_t> scratch(device, scratchBytes(kind, sort) + scratchBytes(kind, sum));
    device.kernels().sort(sort, slots.data(), order.data(), scratch.data());
    device.kernels().accumulate(sum, list.data(), {}, order.data(), table.get(), scratch.data());
    device.kernels().take({1, rows, 1, width, 4, 0, 0, 0}, table.get(), slots.data(), list.data());
    EXPECT_EQ(list.read(), (std::vector<uint8_t>{6, 7, 8}));
  });
}

/// Only the first `requests` of the room are named, and `fetched` ends after them.
void expectMerged(Device &device, const MergeParams &params, int64_t requests, int64_t skew = 0) {
  const int64_t things = params.rows + params.room, bytes = params.rowBytes;
  const Bytes table = randomValues<uint8_t>(params.outer * params.rows * bytes, 1, 255);
  const Bytes fetched = randomValues<uint8_t>(requests * params.outer * bytes, 1, 254);
  Integers places = randomValues<int64_t>(params.count, -things - 1, things);
  Bytes wanted(params.outer * params.count * bytes);
  for (int64_t i = 0; i < params.count; ++i) {
    if (rowOf(places[i], things, true) >= params.rows + requests)
      places[i] = filler;
    const int64_t thing = rowOf(places[i], things, params.wrap), request = thing - params.rows;
    for (int64_t outer = 0; thing >= 0 && outer < params.outer; ++outer)
      std::copy_n(request < 0 ? table.begin() + (outer * params.rows + thing) * bytes
                              : fetched.begin() + (request * params.outer + outer) * bytes,
                  bytes, wanted.begin() + (outer * params.count + i) * bytes);
  }
  const DeviceBytes deviceTable(device, table), deviceFetched(device, fetched, skew);
  const DeviceBytes list(device, std::ssize(wanted));
  const DeviceSlots devicePlaces(device, params.slotBytes, places);
  device.kernels().merge(params, deviceTable.data(), deviceFetched.data(), devicePlaces.data(),
                         list.data());
  EXPECT_TRUE(sameBytes(list.read(), wanted))
      << bytes << "-byte rows, " << params.rows << " own and " << requests << " fetched";
}

TEST(Merge, TakesOwnRowsAndFetchedOnesOfEveryWidth) {
  onDevices([](Device &device) {
    for (int64_t bytes : {0, 1, 2, 3, 4, 8, 12, 16, 64, 528})
      for (int64_t outer : {1, 3})
        expectMerged(device, {outer, 5, 9, 70, bytes, 4, 1}, 7);
    for (int64_t skew : {1, 4, 8})
      expectMerged(device, {2, 5, 9, 70, 64, 4, 1}, 9, skew);
    expectMerged(device, {1, 20, 30, 4200, 4096, 4, 1}, 25);
  });
}

TEST(Merge, NeedsNeitherOwnRowsNorRequests) {
  onDevices([](Device &device) {
    for (int64_t options = 0; options < 16; ++options)
      for (int64_t count : {0, 1, 2100}) {
        const int64_t rows = options & 1 ? 6 : 0, room = options & 2 ? 4 : 0;
        const MergeParams params{2, rows, room, count, 12, options & 4 ? 8 : 4, options >> 3};
        expectMerged(device, params, 0);
        expectMerged(device, params, room);
      }
  });
}

TEST(Memory, StridedCopiesLeaveTheGaps) {
  onDevices([](Device &device) {
    DeviceArray<uint8_t> from(device, {1, 2, 3, 4, 5, 6, 7, 8}), to(device, 6, untouched);
    device.copy({2, 2, 3, 4}, to.data(), from.data() + 1);
    device.copy({0, 2, 3, 4}, to.data(), from.data());
    device.copy(CopyParams::contiguous(0), nullptr, nullptr);
    EXPECT_EQ(to.read(), (std::vector<uint8_t>{2, 3, untouched, 6, 7, untouched}));
  });
}

TEST(Memory, FillsElementsOfEveryWidth) {
  onDevices([](Device &device) {
    for (int64_t width : {1, 2, 4, 8}) {
      DeviceArray<uint8_t> to(device, 4 * width, untouched);
      device.fill({3, width, 0x0706050403020100}, to.data());
      std::vector<uint8_t> wanted(4 * width, untouched);
      for (int64_t i = 0; i < 3 * width; ++i)
        wanted[i] = static_cast<uint8_t>(i % width);
      EXPECT_EQ(to.read(), wanted);
    }
  });
}

} // namespace
} // namespace shardroute::runtime
