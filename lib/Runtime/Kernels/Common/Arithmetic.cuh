// How each element type is widened, combined and narrowed, a packet at a time.
#pragma once

#include "Kernels/Common/Comparison.h"
#include "Kernels/Common/Slots.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <cstring>
#include <type_traits>

namespace shardroute::runtime::cuda {

/// Elements stored as `StoredType` and combined as `WideType`.
template <typename StoredType, typename WideType = StoredType>
struct Number {
  using Stored = StoredType;
  using Wide = WideType;
  __device__ static Wide add(Wide a, Wide b) {
    // Signed sums must wrap, which only unsigned arithmetic promises.
    if constexpr (std::is_integral_v<Wide>)
      return static_cast<Wide>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
    else
      return a + b;
  }
};

/// Whether `a` comes before `b`, where -0.0 comes before 0.0.
template <typename Value>
__device__ bool liesBelow(Value a, Value b) {
  if constexpr (std::is_floating_point_v<Value>)
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
  return a < b;
}

// A NaN wins both.
// NOLINTBEGIN(misc-redundant-expression)
template <typename Value>
__device__ Value larger(Value a, Value b) {
  return liesBelow(a, b) || b != b ? b : a;
}

template <typename Value>
__device__ Value smaller(Value a, Value b) {
  return liesBelow(b, a) || b != b ? b : a;
}
// NOLINTEND(misc-redundant-expression)

struct Boolean : Number<uint8_t> {
  __device__ static Wide add(Wide a, Wide b) { return a | b; }
};

/// Neighbouring elements, aligned so that they move in as few accesses as possible.
template <typename Element, int Lanes>
struct alignas(Lanes > 1 ? widestAccess : sizeof(Element)) Packet {
  Element lanes[Lanes]; // NOLINT(modernize-avoid-c-arrays): std::array is host code.
};

__device__ inline Selection selectionOf(const AccumulateParams &params) {
  return {params.combiner, params.infinity};
}

/// The arithmetic of `Math` on `Lanes` elements at once.
template <typename Math, int Lanes>
struct Packed {
  static constexpr int lanes = Lanes;
  using Scalar = Math;
  using Stored = Packet<typename Math::Stored, Lanes>;
  using Wide = Packet<typename Math::Wide, Lanes>;

  __device__ static Wide widen(Stored stored) { return convert<typename Math::Wide>(stored); }
  __device__ static Stored narrow(Wide wide) { return convert<typename Math::Stored>(wide); }
  __device__ static Wide add(Wide a, Wide b) {
    for (int lane = 0; lane < Lanes; ++lane)
      a.lanes[lane] = Math::add(a.lanes[lane], b.lanes[lane]);
    return a;
  }

  /// What changes no sum, not even -0.0.
  __device__ static Wide identity() {
    Wide zeros;
    for (int lane = 0; lane < Lanes; ++lane)
      zeros.lanes[lane] = static_cast<typename Math::Wide>(-0.0);
    return zeros;
  }

  // The same two for any combiner. The others than the sum see only integers.
  __device__ static Wide combine(Selection how, Wide a, Wide b) {
    if constexpr (canSelect) {
      if (how.combiner != Combiner::Sum) {
        for (int lane = 0; lane < Lanes; ++lane)
          a.lanes[lane] = selected(how, a.lanes[lane], b.lanes[lane]);
        return a;
      }
    }
    return add(a, b);
  }
  __device__ static Wide identity(Selection how) {
    if constexpr (canSelect)
      if (how.combiner != Combiner::Sum)
        return repeat(neverSelected<typename Math::Wide>(how));
    return identity();
  }

  /// What the updates of a row are combined with.
  __device__ static Wide start(const AccumulateParams &params, const Stored &row) {
    if (params.combiner == Combiner::Replace)
      return identity(selectionOf(params));
    return widen(params.fresh ? repeat(params.freshBits) : row);
  }

  /// The low bytes of `bits` in every lane.
  __device__ static Stored repeat(int64_t bits) {
    Stored packet;
    for (int lane = 0; lane < Lanes; ++lane)
      packet.lanes[lane] = fromBytes<typename Math::Stored>(bits);
    return packet;
  }

  /// These access packet `i` of a wide row that is aligned only like a stored one.
  __device__ static Wide loadWide(const Stored *row, int64_t i) {
    return fromBytes<Wide>(reinterpret_cast<const Pieces *>(row)[i]);
  }
  __device__ static void storeWide(Stored *row, int64_t i, Wide wide) {
    reinterpret_cast<Pieces *>(row)[i] = fromBytes<Pieces>(wide);
  }

private:
  static constexpr bool canSelect =
      std::is_integral_v<typename Math::Wide> && std::is_signed_v<typename Math::Wide>;

  struct Pieces {
    Stored pieces[std::is_same_v<Wide, Stored> ? 1 : 2]; // NOLINT(modernize-avoid-c-arrays)
  };

  /// By value, so that memory is accessed with the alignment of `From`, and not as bytes.
  template <typename To, typename From>
  __device__ static To fromBytes(From from) {
    To to;
    std::memcpy(static_cast<void *>(&to), &from, sizeof(To));
    return to;
  }

  template <typename To, typename From>
  __device__ static Packet<To, Lanes> convert(Packet<From, Lanes> from) {
    Packet<To, Lanes> to;
    for (int lane = 0; lane < Lanes; ++lane)
      to.lanes[lane] = static_cast<To>(from.lanes[lane]);
    return to;
  }
};

/// Calls `body` with the `Packed` arithmetic for `type`: on 16 bytes if the data has that
/// `alignment`, and otherwise on single elements.
template <typename Body>
cudaError_t withArithmetic(ElementType type, bool widenF32, int64_t alignment, Body body) {
  auto packed = [&](auto math) {
    using Math = decltype(math);
    constexpr int lanes = widestAccess / sizeof(typename Math::Stored);
    return alignment == widestAccess ? body(Packed<Math, lanes>{}) : body(Packed<Math, 1>{});
  };
  switch (type) {
  case ElementType::I1:
    return packed(Boolean{});
  case ElementType::I8:
    return packed(Number<int8_t>{});
  case ElementType::I16:
    return packed(Number<int16_t>{});
  case ElementType::I32:
    return packed(Number<int32_t>{});
  case ElementType::I64:
    return packed(Number<int64_t>{});
  case ElementType::F16:
    return packed(Number<__half, float>{});
  case ElementType::BF16:
    return packed(Number<__nv_bfloat16, float>{});
  case ElementType::F32:
    return widenF32 ? packed(Number<float, double>{}) : packed(Number<float>{});
  case ElementType::F64:
    return packed(Number<double>{});
  default:
    return cudaErrorInvalidValue;
  }
}

} // namespace shardroute::runtime::cuda
