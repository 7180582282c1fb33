// The asker's side of a bucketed add: `split`, `expand` and `subtotal`.

#include "Runtime/Kernels/KernelData.h"
#include "shardroute/Core/Layout.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

void expectSplit(Device &device, const SplitParams &params) {
  const int64_t things = params.rows + params.room;
  Integers places = randomValues<int64_t>(params.count, -things - 2, things + 1), own, remote;
  for (int64_t i = 0; i < params.count; i += 9)
    places[i] = filler;
  for (int64_t place : places) {
    const int64_t thing = rowOf(place, things, params.wrap);
    own.push_back(thing >= 0 && thing < params.rows ? thing : filler);
    remote.push_back(thing >= params.rows ? thing - params.rows : filler);
  }
  const Integers before(params.count, 7);
  const DeviceSlots input(device, params.slotBytes, places);
  const DeviceSlots foundOwn(device, params.slotBytes, before),
      foundRemote(device, params.slotBytes, before);
  device.kernels().split(params, input.data(), foundOwn.data(), foundRemote.data());
  EXPECT_EQ(foundOwn.read(), own);
  EXPECT_EQ(foundRemote.read(), remote);
}

TEST(Split, SeparatesOwnRowsFromRequests) {
  onDevices([](Device &device) {
    for (int64_t wrap : {0, 1}) {
      for (int64_t slotBytes : {4, 8})
        for (auto [rows, room] : {std::pair(5, 9), {0, 4}, {4, 0}, {0, 0}})
          for (int64_t count : {0, 700})
            expectSplit(device, {rows, room, count, slotBytes, wrap});
      expectSplit(device, {1 << 30, (1 << 30) - 99, 90, 4, wrap});
      expectSplit(device, {int64_t{1} << 40, int64_t{1} << 40, 90, 8, wrap});
    }
  });
}

/// Buckets with this many requests each. Where they are not packed, most have room to spare.
void expectExpanded(Device &device, const ExpandParams &params, const Shape &sizes) {
  const Integers values = randomValues<int64_t>(boundsOf(sizes).back(), -9, 9);
  Integers requests, units, terms;
  Shape bounds = {0}, roomBounds = {0}, packedBounds = {0};
  auto value = values.begin();
  for (int64_t bucket = 0; bucket < std::ssize(sizes); ++bucket) {
    for (int64_t k = 0; k < sizes[bucket]; ++k, ++value) {
      requests.push_back(*value);
      units.push_back(*value < 0 ? ~std::ssize(terms) : std::ssize(terms));
      terms.push_back(*value);
      if (*value < 0 && params.widens)
        terms.push_back(filler);
    }
    const int64_t spareUnits = bucket % 2 * 3;
    packedBounds.push_back(std::ssize(terms));
    roomBounds.push_back(std::ssize(terms) + spareUnits);
    if (packs(device)) {
      roomBounds.back() += roomBounds[bucket] - packedBounds[bucket];
    } else {
      requests.insert(requests.end(), bucket % 3, filler);
      units.resize(requests.size(), filler);
      terms.resize(roomBounds.back(), filler);
    }
    bounds.push_back(std::ssize(requests));
  }

  const DeviceSlots input(device, params.slotBytes, requests);
  const DeviceBytes scratch = scratchFor(device, params, bounds.back());
  for (const Integers *wanted : {&units, &terms}) {
    const DeviceSlots found(device, params.slotBytes, Integers(wanted->size(), 77));
    const DeviceArray<int64_t> packed(device, std::ssize(bounds), 77);
    ExpandOutputs outputs{.packedBounds = packs(device) ? packed.data() : nullptr};
    (wanted == &units ? outputs.units : outputs.terms) = found.data();
    device.kernels().expand(params, bounds, roomBounds, input.data(), outputs, scratch.data());
    EXPECT_EQ(found.read(), *wanted) << sizes.size() << " buckets";
    if (packs(device)) {
      EXPECT_EQ(packed.read(), packedBounds);
    }
  }
}

TEST(Expand, GivesASubtotalTwoUnitsIfItIsWider) {
  onDevices([](Device &device) {
    for (int64_t slotBytes : {4, 8})
      for (int64_t widens : {0, 1})
        for (const Shape &sizes :
             {Shape{0}, {0, 0}, {1}, {5, 0, 0, 0, 1300, 2, 0}, randomValues<int64_t>(300, 0, 4)})
          expectExpanded(device, {slotBytes, widens}, sizes);
  });
}

/// Entry i of `list` is for request `slots[i]`. Every other request with one addend or none is a
/// subtotal all the same, and some units belong to no request.
void expectSubtotals(Device &device, AccumulateParams params, const Integers &slots,
                     const Numbers &list, int64_t skew = 0) {
  params.count = std::ssize(slots);
  const int64_t unitBytes = params.outer * params.width * byteWidth(params.type);
  Numbers sums(params.outer * params.rows * params.width, -0.0);
  addByHand(params, slots, list, sums);

  Integers units;
  Bytes wanted;
  for (int64_t request = 0; request < params.rows; ++request) {
    if (request % 7 == 5)
      wanted.insert(wanted.end(), unitBytes, stale);
    if (request % 7 == 6 && !packs(device)) {
      units.push_back(filler);
      continue;
    }
    const bool isSubtotal = request % 2 == 1 || std::ranges::count(slots, request) > 1;
    const int64_t unit = std::ssize(wanted) / unitBytes;
    units.push_back(isSubtotal ? ~unit : unit);
    for (int64_t outer = 0; outer < params.outer; ++outer) {
      const Bytes sum = encode(
          isSubtotal ? accumulatorOf(params) : params.type,
          std::span(sums).subspan((outer * params.rows + request) * params.width, params.width));
      wanted.insert(wanted.end(), sum.begin(), sum.end());
    }
  }

  const DeviceBytes input(device, encode(params.type, list)),
      output(device, std::ssize(wanted), skew);
  // The order is sorted among all the room, of which packed units cover only the front.
  const DeviceBytes order = sortedOrder(device, params.slotBytes, params.rows + 5, slots);
  const DeviceBytes scratch = scratchFor(device, params);
  const DeviceSlots deviceUnits(device, params.slotBytes, units);
  device.kernels().subtotal(params, input.data(), order.data(), deviceUnits.data(), output.data(),
                            scratch.data());
  EXPECT_TRUE(sameBytes(output.read(), wanted)) << params.count << " addends";
}

/// Some of them are filler.
Integers randomRequests(int64_t count, int64_t requests) {
  Integers slots = randomValues<int64_t>(count, -1, requests - 1);
  std::ranges::replace(slots, -1, filler);
  return slots;
}

Numbers addendsFor(const AccumulateParams &params, const Integers &slots) {
  return randomNumbers(params.type, params.outer * std::ssize(slots) * params.width);
}

TEST(Subtotal, WritesEachRequestsSumToItsUnits) {
  onDevices([](Device &device) {
    forEachKindOfSum([&](AccumulateParams params) {
      params.rows = 17;
      const Integers slots = randomRequests(24, params.rows);
      expectSubtotals(device, params, slots, addendsFor(params, slots));
    });
  });
}

TEST(Subtotal, NeedsNoMoreAlignmentThanTheElements) {
  onDevices([](Device &device) {
    for (ElementType type : {ElementType::F16, ElementType::F32}) {
      const AccumulateParams params{2, 9, 0, 8, 4, type, 1};
      const Integers slots = randomRequests(200, params.rows);
      expectSubtotals(device, params, slots, addendsFor(params, slots), byteWidth(type));
    }
  });
}

TEST(Subtotal, OfNoAddendsOrOfNegativeZerosIsNegativeZero) {
  onDevices([](Device &device) {
    forEachKindOfSum([&](AccumulateParams params) {
      expectSubtotals(device, params, {}, {});
      expectSubtotals(device, params, {filler}, addendsFor(params, {filler}));
      params.rows = 6;
      expectSubtotals(device, params, {}, {});
      expectSubtotals(device, params, {3, 2, 3, 1}, Numbers(params.outer * 4 * params.width, -0.0));
    });
  });
}

TEST(Subtotal, OfAHotRequestIsNeverNarrowed) {
  onDevices([](Device &device) {
    Integers slots = randomRequests(9000, 4);
    std::ranges::replace(slots, 1, 2);
    for (ElementType type : {ElementType::BF16, ElementType::F32, ElementType::I16})
      for (int64_t width : {3, 8}) {
        const AccumulateParams params{2, 5, 0, width, 4, type, 1};
        expectSubtotals(device, params, slots, addendsFor(params, slots));
      }
    expectSubtotals(device, {1, 1, 0, 1, 4, ElementType::F32, 1}, {0, 0}, {1e8, 1});
  });
}

} // namespace
} // namespace shardroute::runtime
