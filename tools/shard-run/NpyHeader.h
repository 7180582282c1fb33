// The header of a .npy file, versions 1 to 3.
#pragma once

#include "File.h"
#include "shardroute/Core/Layout.h"

namespace shardroute::tool {

struct NpyHeader {
  /// As numpy writes it, such as "<f4".
  std::string descr;
  /// 'b', 'i', 'u', 'f' or 'V'.
  char kind = 0;
  int64_t elementBytes = 0;
  /// The bytes of each element are in the other order than this machine's.
  bool swapped = false;
  bool fortranOrder = false;
  Shape shape;
  int64_t dataOffset = 0;

  /// As in "float32".
  std::string typeName() const;
};

/// Also checks that the file holds all the data that its header promises.
Result<NpyHeader> readNpyHeader(const File &file);

/// The bytes that precede the data of a tensor in row-major order.
std::string formatNpyHeader(ElementType type, const Shape &shape);

/// The numpy kind under which a type is stored.
char npyKind(ElementType type);

} // namespace shardroute::tool
