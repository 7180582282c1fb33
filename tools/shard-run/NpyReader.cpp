#include "NpyReader.h"

#include "Runs.h"

#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace shardroute::tool {
namespace {

/// Calls `body` with a zero of the unsigned type that is `bytes` wide.
template <typename Body>
auto withUnsigned(int64_t bytes, Body body) {
  return bytes == 1   ? body(uint8_t{})
         : bytes == 2 ? body(uint16_t{})
         : bytes == 4 ? body(uint32_t{})
                      : body(uint64_t{});
}

/// Counts through a shape in row-major order, and follows along in row- or column-major data.
class Cursor {
public:
  Cursor(const Shape &shape, bool columnMajor)
      : shape(shape), strides(shape.size()), coordinates(shape.size(), 0) {
    std::span<const int64_t> extents(shape);
    for (size_t dim = 0; dim < shape.size(); ++dim)
      strides[dim] = product(columnMajor ? extents.first(dim) : extents.subspan(dim + 1));
  }

  int64_t position() const { return current; }

  void advance() {
    for (size_t dim = shape.size(); dim-- > 0;) {
      current += strides[dim];
      if (++coordinates[dim] < shape[dim])
        return;
      current -= strides[dim] * std::exchange(coordinates[dim], 0);
    }
  }

private:
  const Shape &shape;
  Shape strides, coordinates;
  int64_t current = 0;
};

Shape positionInWhole(const Part &part, Shape local) {
  for (size_t dim = 0; dim < local.size(); ++dim) {
    auto span = part.dims[dim].begin();
    for (; local[dim] >= span->size; ++span)
      local[dim] -= span->size;
    local[dim] += span->start;
  }
  return local;
}

/// Serves short reads from the page that it read last, since a cut of an inner dimension makes
/// millions of them.
class PageReader {
public:
  explicit PageReader(const File &file) : file(file) {}

  Status read(int64_t offset, std::byte *out, int64_t bytes) {
    const int64_t first = offset / pageBytes * pageBytes;
    if (offset + bytes > first + pageBytes)
      return file.read(offset, out, bytes);
    if (std::exchange(start, first) != first)
      SHARDROUTE_TRY(file.read(first, page.data(), std::min(pageBytes, file.size() - first)));
    std::memcpy(out, &page[offset - first], bytes);
    return {};
  }

private:
  static constexpr int64_t pageBytes = 4096;

  const File &file;
  std::array<std::byte, pageBytes> page{};
  int64_t start = -1;
};

bool isInteger(char kind) { return kind == 'i' || kind == 'u'; }

/// ml_dtypes saves its float8_e5m2 as f1, and its other 8-bit floats as V1.
bool holds(const NpyHeader &header, ElementType type) {
  return header.elementBytes == byteWidth(type) &&
         (header.kind == npyKind(type) || (header.kind == 'f' && type == ElementType::F8E5M2));
}

void toRowMajor(const Shape &shape, int64_t width, const std::byte *raw, std::byte *out) {
  Cursor cursor(shape, /*columnMajor=*/true);
  for (int64_t i = 0, count = product(shape); i < count; ++i, cursor.advance())
    std::memcpy(out + i * width, raw + cursor.position() * width, width);
}

} // namespace

Result<NpyReader> NpyReader::open(const std::string &path, ElementType type) {
  SHARDROUTE_TRY_VALUE(file, File::openToRead(path));
  SHARDROUTE_TRY_VALUE(header, readNpyHeader(file));
  if (!holds(header, type) && !(isInteger(npyKind(type)) && isInteger(header.kind)))
    return invalidArgument(path, ": holds ", header.typeName(), ", but the program wants ",
                           toString(type));
  return NpyReader(std::move(file), std::move(header), type);
}

Status NpyReader::readRaw(Part part, std::byte *out) const {
  Shape whole = header.shape;
  if (header.fortranOrder) {
    std::ranges::reverse(whole);
    std::ranges::reverse(part.dims);
  }
  const int64_t width = header.elementBytes;
  PageReader pages(file);
  SHARDROUTE_TRY(forEachRun(whole, part, [&](int64_t inWhole, int64_t inPart, int64_t count) {
    return pages.read(header.dataOffset + inWhole * width, out + inPart * width, count * width);
  }));
  const int64_t numberBytes = header.kind == 'c' ? width / 2 : width;
  for (int64_t at = 0, end = part.elements() * width; header.swapped && at < end; at += numberBytes)
    std::reverse(out + at, out + at + numberBytes);
  // numpy takes any byte but zero for true.
  for (int64_t i = 0, count = part.elements(); header.kind == 'b' && i < count; ++i)
    out[i] = static_cast<std::byte>(out[i] != std::byte{0});
  return {};
}

Status NpyReader::convert(const Part &part, const std::byte *raw, std::byte *out) const {
  const bool isUnsigned = npyKind(type) == 'u';
  auto convertAll = [&]<typename From, typename To>(From, To) -> Status {
    const Shape shape = part.shape();
    Cursor cursor(shape, header.fortranOrder);
    for (int64_t i = 0, count = part.elements(); i < count; ++i, cursor.advance()) {
      From bits = 0;
      std::memcpy(&bits, raw + cursor.position() * sizeof(From), sizeof(From));
      auto signedBits = static_cast<std::make_signed_t<From>>(bits);
      auto value = header.kind == 'i' ? static_cast<To>(signedBits) : static_cast<To>(bits);
      std::memcpy(out + i * sizeof(To), &value, sizeof(To));
      auto fits = [&](auto number) {
        return isUnsigned ? std::in_range<To>(number)
                          : std::in_range<std::make_signed_t<To>>(number);
      };
      if (header.kind == 'i' ? fits(signedBits) : fits(bits))
        continue;
      const Shape where = positionInWhole(part, unflatten(i, shape));
      return invalidArgument(file.name(), ": holds ",
                             header.kind == 'i' ? concat(+signedBits) : concat(+bits), " at ",
                             listToString(where), ", but the program wants ", toString(type),
                             ", which it does not fit");
    }
    return {};
  };
  return withUnsigned(header.elementBytes, [&](auto from) {
    return withUnsigned(byteWidth(type), [&](auto to) { return convertAll(from, to); });
  });
}

Status NpyReader::read(const Part &part, std::byte *out) const {
  if (!header.fortranOrder && holds(header, type))
    return readRaw(part, out);
  std::vector<std::byte> raw(part.elements() * header.elementBytes);
  SHARDROUTE_TRY(readRaw(part, raw.data()));
  if (!holds(header, type))
    return convert(part, raw.data(), out);
  toRowMajor(part.shape(), header.elementBytes, raw.data(), out);
  return {};
}

} // namespace shardroute::tool
