#include "shardroute/Core/Elements.h"

#include "shardroute/Core/Errors.h"

#include <array>

namespace shardroute {
namespace {

/// `kDLBool`, `kDLFloat8_e4m3fn` and `kDLFloat8_e5m2`, which only newer headers of DLPack name.
constexpr uint8_t boolCode = 6, e4m3Code = 10, e5m2Code = 12;

struct ElementInfo {
  const char *name;
  uint8_t code;
  uint8_t bits;
};

constexpr std::array<ElementInfo, 17> elements = {{
    {"i1", boolCode, 8},
    {"i8", kDLInt, 8},
    {"i16", kDLInt, 16},
    {"i32", kDLInt, 32},
    {"i64", kDLInt, 64},
    {"f16", kDLFloat, 16},
    {"bf16", kDLBfloat, 16},
    {"f32", kDLFloat, 32},
    {"f64", kDLFloat, 64},
    {"ui8", kDLUInt, 8},
    {"ui16", kDLUInt, 16},
    {"ui32", kDLUInt, 32},
    {"ui64", kDLUInt, 64},
    {"f8E4M3FN", e4m3Code, 8},
    {"f8E5M2", e5m2Code, 8},
    {"complex<f32>", kDLComplex, 64},
    {"complex<f64>", kDLComplex, 128},
}};

const ElementInfo &info(ElementType type) { return elements[static_cast<size_t>(type)]; }

} // namespace

int64_t byteWidth(ElementType type) { return info(type).bits / 8; }

int64_t infinityBits(ElementType type) {
  constexpr std::array<int64_t, 4> ofFloats = {0x7c00, 0x7f80, 0x7f80'0000, 0x7ff0'0000'0000'0000};
  return isFloat(type) ? ofFloats[static_cast<size_t>(type) - static_cast<size_t>(ElementType::F16)]
                       : 0;
}

ElementType asBits(ElementType type) {
  const int64_t bytes = byteWidth(type);
  return bytes == 1 ? ElementType::I8 : bytes == 2 ? ElementType::I16 : indexType(bytes);
}

const char *toString(ElementType type) { return info(type).name; }

const char *toString(Reduction reduction) {
  constexpr std::array names = {"sum", "max", "min"};
  return names[static_cast<size_t>(reduction)];
}

DLDataType toDLPack(ElementType type) { return {info(type).code, info(type).bits, 1}; }

std::optional<ElementType> fromDLPack(DLDataType type) {
  for (size_t number = 0; number < elements.size(); ++number)
    if (sameType(type, {elements[number].code, elements[number].bits, 1}))
      return static_cast<ElementType>(number);
  return std::nullopt;
}

std::string toString(DLDataType type) {
  if (const std::optional<ElementType> known = fromDLPack(type))
    return toString(*known);

  return concat("DLPack type (code ", +type.code, ", bits ", +type.bits, ", lanes ", type.lanes,
                ")");
}

} // namespace shardroute
