// The element types and reductions that every layer knows.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <optional>
#include <string>

namespace shardroute {

/// 64 bits wide, because it is a field of kernel parameters. An i1 is stored as a byte.
/// Those from `U8` on are only copied, and kernels see integers in their place.
enum class ElementType : int64_t {
  I1,
  I8,
  I16,
  I32,
  I64,
  F16,
  BF16,
  F32,
  F64,
  U8,
  U16,
  U32,
  U64,
  F8E4M3FN,
  F8E5M2,
  C64,
  C128
};

/// On i1, sum and max are "or", and min is "and". Integers are signed, and their sums wrap.
/// A NaN wins max and min.
enum class Reduction : int64_t { Sum, Max, Min };

/// How a row and its updates become one. `Replace` is a `Max` that leaves out the row's old value.
enum class Combiner : int64_t { Sum, Max, Min, Replace };

int64_t byteWidth(ElementType type);
/// The bits of a float's positive infinity, and zero for an integer.
int64_t infinityBits(ElementType type);
/// The integer type of the same width, or i64 for a wider one.
ElementType asBits(ElementType type);
/// i32 for 4 bytes, and otherwise i64.
inline ElementType indexType(int64_t bytes) {
  return bytes == 4 ? ElementType::I32 : ElementType::I64;
}
/// Whether it is a float that has arithmetic, and so gradients.
inline bool isFloat(ElementType type) {
  return type >= ElementType::F16 && type <= ElementType::F64;
}

/// As MLIR spells it.
const char *toString(ElementType type);
const char *toString(Reduction reduction);

/// Whether the host can read this kind of device's memory without waiting. Buckets then travel at
/// their real size, and not at their capacity.
constexpr bool isHostReadable(DLDeviceType device) { return device == kDLCPU; }

DLDataType toDLPack(ElementType type);
/// Nothing for a type that no program has.
std::optional<ElementType> fromDLPack(DLDataType type);
std::string toString(DLDataType type);
inline bool sameType(DLDataType a, DLDataType b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}

} // namespace shardroute
