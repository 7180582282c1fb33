// Comparing elements of any type by their bits, so that a kernel needs one copy for each width.
// `infinity` is as `infinityBits` gives it.
//
// These are static, because each instruction set needs a copy of its own; see Cpu.h.
#pragma once

#include "shardroute/Core/Elements.h"

#ifdef __CUDACC__
#define SHARDROUTE_ON_ANY_DEVICE __host__ __device__
#else
#define SHARDROUTE_ON_ANY_DEVICE
#endif

namespace shardroute::runtime {

template <typename Bits>
inline constexpr Bits allButSign = static_cast<Bits>((uint64_t{1} << (8 * sizeof(Bits) - 1)) - 1);

template <typename Bits>
SHARDROUTE_ON_ANY_DEVICE static bool isNaN(Bits bits, int64_t infinity) {
  return infinity != 0 && (bits & allButSign<Bits>) > static_cast<Bits>(infinity);
}

/// An integer that lies among others as the element does, with -0.0 below 0.0. It is its own
/// inverse.
template <typename Bits>
SHARDROUTE_ON_ANY_DEVICE static Bits asOrdered(Bits bits, int64_t infinity) {
  return infinity != 0 && bits < 0 ? static_cast<Bits>(bits ^ allButSign<Bits>) : bits;
}

/// A combiner that keeps one of two elements. Neither their order nor their grouping changes a bit.
struct Selection {
  Combiner combiner;
  int64_t infinity;
};

template <typename Bits>
SHARDROUTE_ON_ANY_DEVICE static Bits selected(Selection how, Bits a, Bits b) {
  const bool aIsNaN = isNaN(a, how.infinity), bIsNaN = isNaN(b, how.infinity);
  if (aIsNaN || bIsNaN)
    return bIsNaN && (!aIsNaN || b > a) ? b : a;
  const bool isBelow = asOrdered(a, how.infinity) < asOrdered(b, how.infinity);
  return isBelow == (how.combiner == Combiner::Min) ? a : b;
}

/// What every element is selected over.
template <typename Bits>
SHARDROUTE_ON_ANY_DEVICE static Bits neverSelected(Selection how) {
  const Bits most = how.infinity != 0 ? static_cast<Bits>(how.infinity) : allButSign<Bits>;
  return how.combiner == Combiner::Min ? most : asOrdered(static_cast<Bits>(~most), how.infinity);
}

/// Ascends as a sort is to. All NaN are equal and largest, and -0.0 equals 0.0.
template <typename Bits>
SHARDROUTE_ON_ANY_DEVICE static uint64_t sortKey(Bits bits, int64_t infinity, bool descending) {
  const bool isZero = infinity != 0 && (bits & allButSign<Bits>) == 0;
  const Bits ordered = isNaN(bits, infinity) ? allButSign<Bits>
                       : isZero              ? Bits{0}
                                             : asOrdered(bits, infinity);
  const Bits directed = descending ? static_cast<Bits>(~ordered) : ordered;
  return static_cast<uint64_t>(int64_t{directed}) + static_cast<uint64_t>(allButSign<Bits>) + 1;
}

/// Calls `body` with a zero of the signed integer type that is `bytes` wide.
template <typename Body>
static auto withBits(int64_t bytes, Body body) {
  switch (bytes) {
  case 1:
    return body(int8_t{});
  case 2:
    return body(int16_t{});
  case 4:
    return body(int32_t{});
  default:
    return body(int64_t{});
  }
}

} // namespace shardroute::runtime
