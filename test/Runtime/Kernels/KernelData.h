// Kernel arguments whose types are chosen at run time, so that a test can loop over all of them.
#pragma once

#include "Runtime/Conformance/Backend.h"

#include <span>

namespace shardroute::runtime {

using Bytes = std::vector<uint8_t>;
using Integers = std::vector<int64_t>;
/// Whole numbers or -0.0, small enough that their sums are exact in any order.
using Numbers = std::vector<double>;

/// Stands for the minimum of either slot type.
inline constexpr int64_t filler = INT64_MIN;
/// What outputs and scratch hold beforehand. It makes every float a NaN.
inline constexpr uint8_t stale = 0xff;

inline bool packs(const Device &device) { return device.isHostReadable(); }

/// Starts `skew` bytes off its alignment, and is null if empty.
class DeviceBytes {
public:
  DeviceBytes(Device &device, const Bytes &bytes, int64_t skew = 0);
  DeviceBytes(Device &device, int64_t size, int64_t skew = 0)
      : DeviceBytes(device, Bytes(size, stale), skew) {}

  std::byte *data() const { return size == 0 ? nullptr : buffer.get() + skew; }
  Bytes read() const;

private:
  Device &device;
  int64_t size, skew;
  Buffer buffer;
};

template <typename... Params>
DeviceBytes scratchFor(Device &device, const Params &...params) {
  return {device, scratchBytes(device.location().device_type, params...)};
}

class DeviceSlots {
public:
  DeviceSlots(Device &device, int64_t slotBytes, const Integers &slots);

  std::byte *data() const { return bytes.data(); }
  Integers read() const;

private:
  int64_t slotBytes;
  DeviceBytes bytes;
};

/// What the device's `sort` makes of slots that wrap.
DeviceBytes sortedOrder(Device &device, int64_t slotBytes, int64_t rows, const Integers &slots);

Numbers randomNumbers(ElementType type, int64_t count);
/// Rounds floats to nearest even, wraps integers, and makes booleans of all that is not zero.
Bytes encode(ElementType type, std::span<const double> numbers);
ElementType accumulatorOf(const AccumulateParams &params);
/// Sets `fresh`, with other bits above the value's, which must not matter.
void makeFresh(AccumulateParams &params, double value);

/// Adds `list` [outer, slots, width] to the rows of `table` [outer, rows, width]. Slots wrap.
void addByHand(const AccumulateParams &params, const Integers &slots, const Numbers &list,
               Numbers &table);

/// Calls `body` with each type and slot width, on rows that are narrow, odd, whole packets, and
/// wider than the CPU's tiles. It is left to choose `rows` and `count`.
void forEachKindOfSum(const std::function<void(AccumulateParams)> &body);

/// Names the first difference, where `EXPECT_EQ` would print only the front of both.
testing::AssertionResult sameBytes(const Bytes &found, const Bytes &wanted);

} // namespace shardroute::runtime
