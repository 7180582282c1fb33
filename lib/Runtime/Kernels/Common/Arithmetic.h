// How each element type is widened, combined and narrowed.
#pragma once

#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// Elements stored as `StoredType` and combined as `WideType`.
template <typename StoredType, typename WideType>
struct Number {
  using Stored = StoredType;
  using Wide = WideType;
  static Wide widen(Stored value) { return static_cast<Wide>(value); }
  static Stored narrow(Wide value) { return static_cast<Stored>(value); }
  static Wide add(Wide a, Wide b) {
    // Signed sums must wrap, which only unsigned arithmetic promises.
    if constexpr (std::is_integral_v<Wide>)
      return static_cast<Wide>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    else
      return a + b;
  }
};

/// Whether `a` comes before `b`, where -0.0 comes before 0.0.
template <typename Value>
bool liesBelow(Value a, Value b) {
  if constexpr (std::is_floating_point_v<Value>)
    return (a < b) | ((a == b) & (__builtin_signbit(a) != 0) & !__builtin_signbit(b));
  return a < b;
}

// A NaN wins both.
// NOLINTBEGIN(misc-redundant-expression)
template <typename Value>
Value larger(Value a, Value b) {
  return liesBelow(a, b) || b != b ? b : a;
}

template <typename Value>
Value smaller(Value a, Value b) {
  return liesBelow(b, a) || b != b ? b : a;
}
// NOLINTEND(misc-redundant-expression)

struct Boolean : Number<uint8_t, uint8_t> {
  static Wide add(Wide a, Wide b) { return a | b; }
};

struct BrainFloat : Number<uint16_t, float> {
  static float widen(uint16_t value) { return __builtin_bit_cast(float, uint32_t{value} << 16); }
  static uint16_t narrow(float value) {
    auto bits = __builtin_bit_cast(uint32_t, value);
    uint32_t nearestEven = bits + 0x7fff + ((bits >> 16) & 1), quietNaN = bits | 0x400000;
    return (__builtin_isnan(value) ? quietNaN : nearestEven) >> 16;
  }
};

/// Calls `body` with the arithmetic for `type`.
template <typename Body>
void withNumber(ElementType type, bool widenF32, Body body) {
  switch (type) {
  case ElementType::I1:
    return body(Boolean{});
  case ElementType::I8:
    return body(Number<int8_t, int8_t>{});
  case ElementType::I16:
    return body(Number<int16_t, int16_t>{});
  case ElementType::I32:
    return body(Number<int32_t, int32_t>{});
  case ElementType::I64:
    return body(Number<int64_t, int64_t>{});
  case ElementType::F16:
    return body(Number<_Float16, float>{});
  case ElementType::BF16:
    return body(BrainFloat{});
  case ElementType::F32:
    return widenF32 ? body(Number<float, double>{}) : body(Number<float, float>{});
  case ElementType::F64:
    return body(Number<double, double>{});
  default:
    return;
  }
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
