#include "Runtime/Kernels/KernelData.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>
#include <array>
#include <map>

namespace shardroute::runtime {
namespace {

struct Case {
  Shape rowBounds;
  /// The room of each bucket.
  Shape rooms;
  int64_t self;
  Integers positions;
  int64_t indexBytes = 8, slotBytes = 4;
  int64_t hasIgnore = 1, ignore = -3;

  int64_t owners() const { return std::ssize(rooms); }
  bool ignores(int64_t position) const { return hasIgnore && position == ignore; }
  int64_t rowAt(int64_t position) const {
    return ignores(position) ? -1 : rowOf(position, rowBounds.back(), true);
  }
  int64_t ownerOf(int64_t row) const {
    return std::ranges::upper_bound(rowBounds, row) - rowBounds.begin() - 1;
  }
};

struct Buckets {
  Integers places, requests, bounds;
  int64_t needed;
  RouteFaults faults;
};

Buckets bucketsOf(Device &device, const Case &given, uint8_t scratchByte) {
  const int64_t count = std::ssize(given.positions);
  const BucketParams params{{count, given.indexBytes, given.slotBytes, given.rowBounds.back(),
                             given.hasIgnore, given.ignore},
                            given.owners(),
                            given.self};
  const Shape roomBounds = boundsOf(given.rooms);
  const DeviceSlots index(device, given.indexBytes, given.positions);
  const DeviceSlots places(device, given.slotBytes, Integers(count, 7));
  const DeviceSlots requests(device, given.slotBytes, Integers(roomBounds.back(), 7));
  const DeviceArray<int64_t> packed(device, given.owners() + 1, 7), needed(device, 1, INT64_MAX);
  const DeviceArray<RouteFaults> faults(device, 1, {{7, 7}, {7, 7}});
  const DeviceBytes scratch(
      device, Bytes(scratchBytes(device.location().device_type, params), scratchByte));
  device.kernels().bucket(params, given.rowBounds, roomBounds, index.data(),
                          {places.data(), requests.data(), packs(device) ? packed.data() : nullptr,
                           needed.data(), faults.data()},
                          scratch.data());
  return {places.read(), requests.read(), packs(device) ? packed.read() : roomBounds,
          needed.read()[0], faults.read()[0]};
}

void expectFirstFault(const Case &given, bool wrap, RouteFaults::First found) {
  auto first = std::ranges::find_if(given.positions, [&](int64_t position) {
    return !given.ignores(position) && rowOf(position, given.rowBounds.back(), wrap) < 0;
  });
  ASSERT_EQ(found.found != 0, first != given.positions.end());
  if (found.found) {
    EXPECT_EQ(found.position, *first);
  }
}

/// The order within a bucket is the device's choice, and so are the requests that it drops.
void expectBuckets(Device &device, const Case &given) {
  SCOPED_TRACE(testing::Message() << given.positions.size() << " positions on rank " << given.self);
  const Buckets found = bucketsOf(device, given, 0xff), again = bucketsOf(device, given, 0);
  EXPECT_EQ(found.places, again.places);
  EXPECT_EQ(found.requests, again.requests);
  expectFirstFault(given, false, found.faults.plain);
  expectFirstFault(given, true, found.faults.wrapped);

  std::vector<std::map<int64_t, int64_t>> timesNamed(given.owners());
  for (int64_t position : given.positions)
    if (const int64_t row = given.rowAt(position); row >= 0 && given.ownerOf(row) != given.self)
      ++timesNamed[given.ownerOf(row)][row];

  std::map<int64_t, int64_t> requestOfRow;
  int64_t needed = 0;
  ASSERT_EQ(found.bounds[0], 0);
  for (int64_t owner = 0; owner < given.owners(); ++owner) {
    const int64_t distinct = std::ssize(timesNamed[owner]), firstRow = given.rowBounds[owner];
    const int64_t begin = found.bounds[owner], end = begin + std::min(distinct, given.rooms[owner]);
    needed = std::max(needed, distinct);
    ASSERT_EQ(found.bounds[owner + 1], packs(device) ? end : begin + given.rooms[owner]);
    for (int64_t k = begin; k < end; ++k) {
      const int64_t row = rowOf(found.requests[k], given.rowBounds[owner + 1] - firstRow, true);
      ASSERT_TRUE(timesNamed[owner].contains(firstRow + row)) << "request " << k;
      ASSERT_EQ(found.requests[k] < 0, timesNamed[owner][firstRow + row] > 1) << "request " << k;
      ASSERT_TRUE(requestOfRow.emplace(firstRow + row, k).second) << "request " << k;
    }
    for (int64_t k = end; k < found.bounds[owner + 1]; ++k)
      ASSERT_EQ(found.requests[k], filler) << "request " << k;
  }
  EXPECT_EQ(found.needed, needed);

  const int64_t firstOwn = given.rowBounds[given.self];
  const int64_t ownRows = given.rowBounds[given.self + 1] - firstOwn;
  const int64_t things = ownRows + boundsOf(given.rooms).back();
  Integers places;
  for (int64_t position : given.positions) {
    const int64_t row = given.rowAt(position), shift = position < 0 ? things : 0;
    if (row >= 0 && given.ownerOf(row) == given.self)
      places.push_back(row - firstOwn - shift);
    else
      places.push_back(requestOfRow.contains(row) ? ownRows + requestOfRow[row] - shift : filler);
  }
  EXPECT_EQ(found.places, places);
}

/// Every bucket but the own has the same room.
Case caseOf(const Shape &sizes, int64_t room, int64_t self, const Integers &positions) {
  Shape rooms(sizes.size(), room);
  rooms[self] = 0;
  return {boundsOf(sizes), rooms, self, positions};
}

TEST(Bucket, AsksForEachRemoteRowOnceAndKeepsTheSign) {
  onDevices([](Device &device) {
    for (int64_t count : {0, 1, 40, 2500})
      for (int64_t self = 0; self < 4; ++self)
        for (int64_t widths = 0; widths < 4; ++widths) {
          Case given =
              caseOf({300, 0, 7, 717}, 717, self, randomValues<int64_t>(count, -1030, 1030));
          given.indexBytes = widths & 1 ? 8 : 4;
          given.slotBytes = widths & 2 ? 8 : 4;
          expectBuckets(device, given);
        }
  });
}

TEST(Bucket, DropsWhatFindsNoRoomAndSaysHowMuchWasNeeded) {
  onDevices([](Device &device) {
    Case given = caseOf({20, 20, 20, 20}, 0, 1, randomValues<int64_t>(500, -80, 79));
    for (const Shape &rooms : {Shape{0, 0, 0, 0}, {20, 0, 19, 20}, {1, 0, 0, 25}, {0, 0, 21, 3}}) {
      given.rooms = rooms;
      expectBuckets(device, given);
    }
  });
}

TEST(Bucket, ServesAnyNumberOfOwners) {
  onDevices([](Device &device) {
    for (int64_t owners : {1, 128, 129, 300})
      for (int64_t extent : {0, 200, 1000})
        expectBuckets(device, caseOf(defaultSizes(extent, owners), 3, owners / 2,
                                     randomValues<int64_t>(1500, -extent, extent)));
  });
}

TEST(Bucket, CountsAHotRowOnce) {
  onDevices([](Device &device) {
    for (int64_t self : {0, 1}) {
      Integers positions(9000, 14);
      expectBuckets(device, caseOf({8, 7}, 1, self, positions));
      positions[4000] = 9;
      positions[8999] = -1;
      expectBuckets(device, caseOf({8, 7}, 2, self, positions));
    }
  });
}

TEST(Bucket, TakesAPositionAndItsNegativeTwinForOneRow) {
  onDevices(
      [](Device &device) { expectBuckets(device, caseOf({4, 4}, 2, 0, {6, -2, -4, 0, -8})); });
}

TEST(Bucket, SkipsTheIgnoredPositionWhereverItsRowLives) {
  onDevices([](Device &device) {
    Case given = caseOf({4, 4}, 4, 0, {1, 5, 5, -3, 99, 0, 6, -7});
    for (int64_t ignore : {1, 5, -3, 99})
      for (int64_t hasIgnore : {0, 1}) {
        given.ignore = ignore;
        given.hasIgnore = hasIgnore;
        expectBuckets(device, given);
      }
  });
}

TEST(Bucket, FindsTheFirstFaultsFarIntoTheIndex) {
  onDevices([](Device &device) {
    Case given = caseOf({2, 2}, 2, 0, Integers(5000, 3));
    for (auto [entry, position] : {std::pair<int64_t, int64_t>(4500, -1),
                                   {1500, -2},
                                   {3001, INT64_MIN},
                                   {3000, (int64_t{1} << 32) + 1},
                                   {10, INT64_MAX}}) {
      given.positions[entry] = position;
      expectBuckets(device, given);
    }
  });
}

TEST(Bucket, HandlesTablesThatItsSlotsCannotCount) {
  onDevices([](Device &device) {
    constexpr int64_t most = INT32_MAX, huge = int64_t{1} << 40;
    Integers positions = randomValues<int64_t>(99, -3 * most, 3 * most);
    // Rows that agree in their low 32 bits, the last row, and a repeated first one.
    positions.insert(positions.end(), {9, 9 + (int64_t{1} << 32), -1, 0, 0});
    expectBuckets(device, caseOf({most, most - 999, most}, 200, 1, positions));
    Case narrowIndex = caseOf({most, 5, most}, 9, 1, {INT32_MIN + 1, INT32_MAX, -1, -1, 0});
    narrowIndex.indexBytes = 4;
    expectBuckets(device, narrowIndex);
    Case wide = caseOf({huge, huge}, 99, 1, randomValues<int64_t>(99, -2 * huge, 2 * huge));
    wide.slotBytes = 8;
    expectBuckets(device, wide);
  });
}

TEST(CheckCapacity, KeepsTheFirstOverflowAndTheHighestPeak) {
  onDevices([](Device &device) {
    DeviceArray<int64_t> needed(device, 1), peak(device, 1, 6);
    const DeviceArray<Fault> status(device, 1);
    // The peak, and then the status word.
    using Words = std::array<int64_t, 6>;
    auto afterNeeding = [&](int64_t requests, int64_t site) {
      needed.write({requests});
      device.kernels().checkCapacity({8, 100, site}, needed.data(), peak.data(), status.data());
      const Fault fault = status.read()[0];
      return Words{peak.read()[0], fault.checksPassed, fault.site,
                   fault.position, fault.extent,       fault.positions};
    };
    EXPECT_EQ(afterNeeding(5, 41), (Words{6, 1, 0, 0, 0, 0}));
    EXPECT_EQ(afterNeeding(8, 42), (Words{8, 2, 0, 0, 0, 0}));
    EXPECT_EQ(afterNeeding(9, 43), (Words{9, 2, 43, 9, 8, 100}));
    EXPECT_EQ(afterNeeding(30, 44), (Words{30, 2, 43, 9, 8, 100}));
    EXPECT_EQ(afterNeeding(1, 45), (Words{30, 2, 43, 9, 8, 100}));
  });
}

} // namespace
} // namespace shardroute::runtime
