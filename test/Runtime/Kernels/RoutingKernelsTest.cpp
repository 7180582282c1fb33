#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>
#include <limits>

namespace shardroute::runtime {
namespace {

constexpr int64_t ignored = -3;

template <typename Index, typename Slot>
RouteFaults expectRoute(Device &device, const Shape &bounds, const std::vector<Index> &positions) {
  const int64_t count = std::ssize(positions), extent = bounds.back();
  const int64_t ownerCount = std::ssize(bounds) - 1;
  std::vector<Slot> wantedRequests(ownerCount * count, std::numeric_limits<Slot>::min());
  std::vector<int32_t> wantedOwners(count, std::numeric_limits<int32_t>::min());
  for (int64_t i = 0; i < count; ++i) {
    int64_t row = rowOf(positions[i], extent, true);
    if (row < 0 || positions[i] == ignored)
      continue;
    int64_t owner = std::ranges::upper_bound(bounds, row) - bounds.begin() - 1;
    wantedRequests[owner * count + i] = Slot(row - bounds[owner + (positions[i] < 0)]);
    wantedOwners[i] = int32_t(positions[i] < 0 ? owner - ownerCount : owner);
  }

  DeviceArray<Index> index(device, positions);
  DeviceArray<Slot> requests(device, ownerCount * count), lastOnly(device, count);
  DeviceArray<int32_t> owners(device, count);
  DeviceArray<RouteFaults> faults(device, 1, {{7, 7}, {7, 7}});
  RouteParams params{count, sizeof(Index), sizeof(Slot), extent, 1, ignored};
  device.kernels().route(params, std::span(bounds).last(2), index.data(), lastOnly.data(), nullptr,
                         faults.data());
  EXPECT_EQ(lastOnly.read(), std::vector(wantedRequests.end() - count, wantedRequests.end()));
  device.kernels().route(params, bounds, index.data(), requests.data(), owners.data(),
                         faults.data());
  EXPECT_EQ(requests.read(), wantedRequests);
  EXPECT_EQ(owners.read(), wantedOwners);
  return faults.read()[0];
}

TEST(Route, GivesEachOwnerItsSlotsAndKeepsTheSign) {
  onDevices([](Device &device) {
    for (int64_t count : {0, 1, 2500}) {
      expectRoute<int64_t, int32_t>(device, {0, 3, 3, 10}, randomValues<int64_t>(count, -12, 12));
      expectRoute<int32_t, int32_t>(device, {0, 0, 9}, randomValues<int32_t>(count, -12, 12));
      expectRoute<int32_t, int64_t>(device, {0, 0}, randomValues<int32_t>(count, -2, 2));
    }
    Shape manyOwners = boundsOf(defaultSizes(1000, 300));
    expectRoute<int64_t, int32_t>(device, manyOwners, randomValues<int64_t>(99, -1000, 999));
  });
}

TEST(Route, HandlesTablesBeyond32Bits) {
  onDevices([](Device &device) {
    constexpr int64_t most = INT32_MAX, huge = int64_t{1} << 40;
    expectRoute<int64_t, int32_t>(device, {0, most, 2 * most},
                                  randomValues<int64_t>(99, -2 * most, 2 * most));
    expectRoute<int64_t, int64_t>(device, {0, 5, huge}, randomValues<int64_t>(99, -huge, huge));
    expectRoute<int32_t, int32_t>(device, {0, 1, most}, {INT32_MIN, -INT32_MAX, INT32_MAX, -1});
  });
}

TEST(Route, FindsTheFirstFaultForOpsThatWrapAndOpsThatDoNot) {
  onDevices([](Device &device) {
    std::vector<int64_t> positions(5000, ignored);
    RouteFaults clean = expectRoute<int64_t, int32_t>(device, {0, 2}, positions);
    EXPECT_FALSE(clean.plain.found || clean.wrapped.found);

    positions[1500] = -2;
    positions[3000] = (int64_t{1} << 32) + 1;
    positions[3001] = INT64_MIN;
    RouteFaults faults = expectRoute<int64_t, int32_t>(device, {0, 2}, positions);
    EXPECT_TRUE(faults.plain.found && faults.wrapped.found);
    EXPECT_EQ(faults.plain.position, -2);
    EXPECT_EQ(faults.wrapped.position, positions[3000]);
  });
}

template <typename Slot>
void expectSorted(Device &device, const SortParams &params) {
  auto slots = randomValues<Slot>(params.count, -params.rows - 2, params.rows + 2);
  std::vector<std::pair<int64_t, int64_t>> wanted;
  for (int64_t i = 0; i < params.count; ++i) {
    if (i % 5 == 4)
      slots[i] = slots[i / 2];
    if (int64_t row = rowOf(slots[i], params.rows, params.wrap); row >= 0)
      wanted.emplace_back(row, i);
  }
  std::ranges::sort(wanted);

  DeviceArray<Slot> input(device, slots), order(device, 2 * params.count);
  DeviceArray<uint8_t> scratch(device, scratchBytes(device.location().device_type, params));
  device.kernels().sort(params, input.data(), order.data(), scratch.data());
  std::vector<Slot> sorted = order.read();
  std::vector<std::pair<int64_t, int64_t>> found;
  for (int64_t i = 0; i < params.count && sorted[i] >= 0; ++i)
    found.emplace_back(sorted[i], sorted[params.count + i]);
  EXPECT_EQ(found, wanted) << params.count << " slots into " << params.rows << " rows";
}

TEST(Sort, IsStableAndDropsFiller) {
  onDevices([](Device &device) {
    for (int64_t count : {0, 1, 300, 5000}) {
      for (int64_t rows : {0, 1, 256, 5001, 1 << 20, INT32_MAX - 2})
        for (int64_t wrap : {0, 1})
          expectSorted<int32_t>(device, {count, rows, 4, wrap});
      expectSorted<int64_t>(device, {count, int64_t{1} << 40, 8, 1});
      expectSorted<int64_t>(device, {count, 9, 8, 0});
    }
  });
}

} // namespace
} // namespace shardroute::runtime
