#include "shardroute/Core/Elements.h"

#include "shardroute/Core/Errors.h"

#include <array>

namespace shardroute {
namespace {

/// `kDLBool`, which DLPack's header names only from version 0.8 on.
constexpr uint8_t boolCode = 6;

struct ElementInfo {
  const char *name;
  uint8_t code;
  uint8_t bits;
};

constexpr std::array<ElementInfo, 9> elements = {{
    {"i1", boolCode, 8},
    {"i8", kDLInt, 8},
    {"i16", kDLInt, 16},
    {"i32", kDLInt, 32},
    {"i64", kDLInt, 64},
    {"f16", kDLFloat, 16},
    {"bf16", kDLBfloat, 16},
    {"f32", kDLFloat, 32},
    {"f64", kDLFloat, 64},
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

std::string toString(DLDataType type) {
  for (const ElementInfo &element : elements)
    if (sameType(type, {element.code, element.bits, 1}))
      return element.name;
  if (type.code == kDLUInt && type.lanes == 1)
    return concat("u", +type.bits);
  return concat("DLPack type (code ", +type.code, ", bits ", +type.bits, ", lanes ", type.lanes,
                ")");
}

} // namespace shardroute
