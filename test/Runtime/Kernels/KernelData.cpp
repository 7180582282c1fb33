#include "Runtime/Kernels/KernelData.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace shardroute::runtime {
namespace {

Bytes packSlots(int64_t slotBytes, const Integers &slots) {
  Bytes bytes(slots.size() * slotBytes);
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    const int64_t slot = slots[i] == filler && slotBytes == 4 ? INT32_MIN : slots[i];
    std::memcpy(&bytes[i * slotBytes], &slot, slotBytes);
  }
  return bytes;
}

/// For zeros, normal numbers and infinities.
uint64_t bitsOfShortFloat(double number, int fractionBits) {
  const uint64_t sign = std::signbit(number) ? 0x8000 : 0;
  if (number == 0)
    return sign;
  if (std::isinf(number))
    return sign | (0x7fff >> fractionBits << fractionBits);
  const int exponent = std::ilogb(number), bias = (1 << (14 - fractionBits)) - 1;
  // The leading one, and a carry from rounding, add to the exponent.
  const int64_t significand = std::llrint(std::scalbn(std::abs(number), fractionBits - exponent));
  return sign | ((int64_t{exponent + bias - 1} << fractionBits) + significand);
}

uint64_t bitsOf(ElementType type, double number) {
  switch (type) {
  case ElementType::I1:
    return number != 0;
  case ElementType::F16:
    return bitsOfShortFloat(number, 10);
  case ElementType::BF16:
    return bitsOfShortFloat(number, 7);
  case ElementType::F32:
    return std::bit_cast<uint32_t>(static_cast<float>(number));
  case ElementType::F64:
    return std::bit_cast<uint64_t>(number);
  default:
    return static_cast<int64_t>(number);
  }
}

} // namespace

DeviceBytes::DeviceBytes(Device &device, const Bytes &bytes, int64_t skew)
    : device(device), size(std::ssize(bytes)), skew(skew),
      buffer(valueOf(device.allocate(skew + size))) {
  EXPECT_THAT(device.upload(data(), bytes.data(), size), isOk());
}

Bytes DeviceBytes::read() const {
  Bytes bytes(size);
  EXPECT_THAT(device.download(bytes.data(), data(), size), isOk());
  return bytes;
}

DeviceSlots::DeviceSlots(Device &device, int64_t slotBytes, const Integers &slots)
    : slotBytes(slotBytes), bytes(device, packSlots(slotBytes, slots)) {}

Integers DeviceSlots::read() const {
  const Bytes packed = bytes.read();
  Integers slots(packed.size() / slotBytes);
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    std::memcpy(&slots[i], &packed[i * slotBytes], slotBytes);
    if (const auto low = static_cast<int32_t>(slots[i]); slotBytes == 4)
      slots[i] = low == INT32_MIN ? filler : low;
  }
  return slots;
}

DeviceBytes sortedOrder(Device &device, int64_t slotBytes, int64_t rows, const Integers &slots) {
  const SortParams params{std::ssize(slots), rows, slotBytes, 1};
  const DeviceSlots input(device, slotBytes, slots);
  DeviceBytes order(device, 2 * params.count * slotBytes);
  const DeviceBytes scratch = scratchFor(device, params);
  device.kernels().sort(params, input.data(), order.data(), scratch.data());
  return order;
}

Numbers randomNumbers(ElementType type, int64_t count) {
  if (type != ElementType::I1)
    return randomValues<double>(count, -99, 99);
  // Few ones, or every sum would be one.
  Numbers numbers = randomValues<double>(count, 0, 7);
  for (double &number : numbers)
    number = number == 0 ? 1 : 0;
  return numbers;
}

Bytes encode(ElementType type, std::span<const double> numbers) {
  const int64_t width = byteWidth(type);
  Bytes bytes(numbers.size() * width);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const uint64_t bits = bitsOf(type, numbers[i]);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

ElementType accumulatorOf(const AccumulateParams &params) {
  if (params.type == ElementType::F16 || params.type == ElementType::BF16)
    return ElementType::F32;
  return params.type == ElementType::F32 && params.widenF32 ? ElementType::F64 : params.type;
}

void makeFresh(AccumulateParams &params, double value) {
  const uint64_t bits = bitsOf(params.type, value);
  params.fresh = 1;
  params.freshBits = value == 0 && !std::signbit(value) ? 0 : 0x1234567812345678;
  std::memcpy(&params.freshBits, &bits, byteWidth(params.type));
}

void addByHand(const AccumulateParams &params, const Integers &slots, const Numbers &list,
               Numbers &table) {
  const int64_t count = std::ssize(slots), width = params.width;
  for (int64_t outer = 0; outer < params.outer; ++outer)
    for (int64_t i = 0; i < count; ++i)
      if (const int64_t row = rowOf(slots[i], params.rows, true); row >= 0)
        for (int64_t c = 0; c < width; ++c)
          table[(outer * params.rows + row) * width + c] += list[(outer * count + i) * width + c];
}

void forEachKindOfSum(const std::function<void(AccumulateParams)> &body) {
  using enum ElementType;
  for (ElementType type : {I1, I8, I16, I32, I64, F16, BF16, F32, F64})
    for (int64_t widenF32 = 0; widenF32 <= (type == F32 ? 1 : 0); ++widenF32)
      for (int64_t slotBytes : {4, 8})
        for (auto [outer, width] :
             {std::pair(1, 1), {3, 2}, {1, 3}, {2, 4}, {3, 5}, {2, 32}, {2, 1027}}) {
          if (width > 1024 && slotBytes == 8)
            continue;
          SCOPED_TRACE(testing::Message() << toString(type) << (widenF32 ? " widened" : "") << ", ["
                                          << outer << ", " << width << "], slots of " << slotBytes);
          body({outer, 0, 0, width, slotBytes, type, widenF32});
        }
}

testing::AssertionResult sameBytes(const Bytes &found, const Bytes &wanted) {
  if (found == wanted)
    return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "found " << found.size() << " bytes and wanted " << wanted.size()
         << ", which differ at " << std::ranges::mismatch(found, wanted).in1 - found.begin();
}

} // namespace shardroute::runtime
