// An input is a .npy file. One that is accepted is also read, whole and in halves.

#include "NpyReader.h"
#include "Require.h"
#include "shardroute/Core/Errors.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace shardroute::fuzz {
namespace {

/// The path of a file in memory, which holds these bytes until the next call.
std::string fileOf(std::string_view bytes) {
  static const int descriptor = memfd_create("npy", 0);
  require(ftruncate(descriptor, 0) == 0 &&
              pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be stored");
  return concat("/proc/self/fd/", descriptor);
}

Result<std::string> readPart(const tool::NpyReader &reader, const Part &part, ElementType type) {
  std::string data(part.elements() * byteWidth(type), '\0');
  SHARDROUTE_TRY(reader.read(part, reinterpret_cast<std::byte *>(data.data())));
  return data;
}

void readAs(ElementType type, std::string_view bytes) {
  Result<tool::NpyReader> reader = tool::NpyReader::open(fileOf(bytes), type);
  if (!reader.ok())
    return;
  const Shape shape = reader->shape();
  require(product(shape) <= std::ssize(bytes), "the file holds all that its header claims");
  Result<std::string> whole = readPart(*reader, Part::whole(shape), type);
  if (!whole.ok())
    return;

  if (!shape.empty()) {
    Result<Layout> halves = Layout::create({2}, shape, {{Placement::shard(0)}});
    require(halves.ok(), "an accepted shape can be placed");
    Result<std::string> first = readPart(*reader, halves->part(0), type);
    Result<std::string> second = readPart(*reader, halves->part(1), type);
    require(first.ok() && second.ok() && *first + *second == *whole, "halves make up the whole");
  }

  auto written = tool::NpyReader::open(fileOf(tool::formatNpyHeader(type, shape) + *whole), type);
  require(written.ok() && written->shape() == shape, "a written header is read back");
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) {
  using enum ElementType;
  const std::string_view bytes(data, size);
  if (Result<tool::File> file = tool::File::openToRead(fileOf(bytes));
      tool::readNpyHeader(*file).ok())
    for (ElementType type : {I1, I8, I16, I32, I64, F16, BF16, F32, F64})
      readAs(type, bytes);
  return 0;
}

} // namespace shardroute::fuzz
