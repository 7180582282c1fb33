#include "NpyHeader.h"

#include "shardroute/Core/Errors.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/raw_ostream.h>

#include <bit>
#include <set>

namespace shardroute::tool {
namespace {

constexpr llvm::StringLiteral magic = "\x93NUMPY";
constexpr char nativeOrder = std::endian::native == std::endian::little ? '<' : '>';
/// numpy refuses more than 10,000 by default.
constexpr int64_t maxHeaderBytes = 1 << 20;

/// The start of some bytes, fit to be printed.
std::string quoted(llvm::StringRef bytes) {
  std::string text;
  llvm::raw_string_ostream(text).write_escaped(bytes.take_front(24), /*UseHexEscapes=*/true);
  return "\"" + text + "\"";
}

/// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4)}.
class DictionaryParser {
public:
  explicit DictionaryParser(llvm::StringRef text) : rest(text) {}

  Status parse(NpyHeader &header) {
    std::set<std::string> keys;
    SHARDROUTE_TRY(parseList("{", "}", [&]() -> Status {
      std::string key;
      SHARDROUTE_TRY(parseString(key));
      keys.insert(key);
      return accept(":") ? parseValue(key, header) : expected("':'");
    }));
    for (const char *key : {"descr", "fortran_order", "shape"})
      if (!keys.contains(key))
        return invalidArgument("the .npy header is damaged: it lacks '", key, "'");
    return rest.trim().empty() ? Status() : expected("the end");
  }

private:
  Status parseValue(const std::string &key, NpyHeader &header) {
    if (key == "descr")
      return accept("[") ? invalidArgument("holds a structured type, but must hold plain numbers")
                         : parseString(header.descr);
    if (key == "fortran_order") {
      header.fortranOrder = accept("True");
      return header.fortranOrder || accept("False") ? Status() : expected("True or False");
    }
    if (key != "shape")
      return invalidArgument("the .npy header is damaged: it has the unknown key ", quoted(key));
    header.shape.clear();
    return parseList("(", ")", [&] {
      rest = rest.ltrim();
      if (rest.consumeInteger(10, header.shape.emplace_back()))
        return expected("an extent");
      // Python 2 wrote long integers so.
      accept("L");
      return Status();
    });
  }

  template <typename Item>
  Status parseList(const char *open, const char *close, Item item) {
    if (!accept(open))
      return expected(concat("'", open, "'"));
    while (!accept(close)) {
      SHARDROUTE_TRY(item());
      if (!accept(",") && !rest.starts_with(close))
        return expected(concat("',' or '", close, "'"));
    }
    return {};
  }

  Status parseString(std::string &value) {
    char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    if (!quote || !rest.contains(quote))
      return expected("a string");
    auto [inside, after] = rest.split(quote);
    value = inside.str();
    rest = after;
    return {};
  }

  bool accept(llvm::StringRef token) {
    rest = rest.ltrim();
    return rest.consume_front(token);
  }

  Status expected(const std::string &wanted) const {
    return invalidArgument("the .npy header is damaged: found ", quoted(rest), ", but expected ",
                           wanted);
  }

  llvm::StringRef rest;
};

Status parseDescr(NpyHeader &header) {
  llvm::StringRef descr = header.descr;
  char order = descr.find_first_of("<>|=") == 0 ? descr.front() : '\0';
  descr = descr.drop_front(order ? 1 : 0);
  if (descr.starts_with("O"))
    return invalidArgument("holds pickled Python objects, but must hold plain numbers");
  constexpr std::array known = {"b1", "i1", "i2", "i4", "i8", "u1",  "u2", "u4", "u8",
                                "f1", "f2", "f4", "f8", "c8", "c16", "V1", "V2"};
  if (!llvm::is_contained(known, descr))
    return invalidArgument("holds the type ", quoted(header.descr),
                           ", but must hold bool, integers, ",
                           "floats or complex numbers, or bfloat16 as V2, or an 8-bit float as V1");
  header.kind = descr[0];
  descr.drop_front().getAsInteger(10, header.elementBytes);
  header.swapped = (order == '<' || order == '>') && order != nativeOrder;
  return {};
}

/// Finds the dictionary, and with it the offset of the data.
Result<std::string> readDictionary(const File &file, int64_t &dataOffset) {
  std::string start(std::min<int64_t>(file.size(), 12), '\0');
  SHARDROUTE_TRY(file.read(0, start.data(), std::ssize(start)));
  if (start.empty())
    return invalidArgument("is empty, but must be a .npy file");
  if (start.starts_with("PK"))
    return invalidArgument("is a zip archive, such as .npz or .pt, but must be a .npy file");
  if (!llvm::StringRef(start).starts_with(magic.take_front(start.size())))
    return invalidArgument("starts with ", quoted(start), ", but a .npy file starts with ",
                           quoted(magic));
  if (start.size() < 12)
    return invalidArgument("is truncated: it ends within the .npy header, at ", start.size(),
                           " bytes");
  int major = static_cast<uint8_t>(start[6]), minor = static_cast<uint8_t>(start[7]);
  if (major < 1 || major > 3 || minor != 0)
    return invalidArgument("has .npy version ", major, ".", minor,
                           ", but must have 1.0, 2.0 or 3.0");

  using namespace llvm::support::endian;
  int64_t length = major == 1 ? read16le(&start[8]) : read32le(&start[8]);
  dataOffset = (major == 1 ? 10 : 12) + length;
  if (dataOffset > file.size())
    return invalidArgument("is truncated: it has ", file.size(),
                           " bytes, but its .npy header needs ", dataOffset);
  if (length > maxHeaderBytes)
    return invalidArgument("has a .npy header of ", length, " bytes, but the limit is ",
                           maxHeaderBytes);
  std::string dictionary(length, '\0');
  SHARDROUTE_TRY(file.read(dataOffset - length, dictionary.data(), length));
  return dictionary;
}

Status readInto(const File &file, NpyHeader &header) {
  SHARDROUTE_TRY_VALUE(dictionary, readDictionary(file, header.dataOffset));
  SHARDROUTE_TRY(DictionaryParser(dictionary).parse(header));
  SHARDROUTE_TRY(parseDescr(header));
  SHARDROUTE_TRY_VALUE(count, countElements(header.shape));
  const int64_t found = file.size() - header.dataOffset, needed = count * header.elementBytes;
  // np.save can append another array. Anything else means that the header does not fit the data.
  std::string after(std::clamp<int64_t>(found - needed, 0, magic.size()), '\0');
  SHARDROUTE_TRY(file.read(header.dataOffset + needed, after.data(), std::ssize(after)));
  if (found != needed && after != magic)
    return invalidArgument(found < needed ? "is truncated" : "is damaged", ": it has ", found,
                           " bytes of data, but ", header.typeName(), " of shape ",
                           listToString(header.shape), " needs ", needed);
  return {};
}

} // namespace

std::string NpyHeader::typeName() const {
  if (kind == 'b')
    return "bool";
  if (kind == 'V')
    return elementBytes == 2 ? "V2 (bfloat16)" : "V1 (an 8-bit float)";
  return concat(kind == 'f'   ? "float"
                : kind == 'c' ? "complex"
                : kind == 'u' ? "uint"
                              : "int",
                8 * elementBytes);
}

Result<NpyHeader> readNpyHeader(const File &file) {
  NpyHeader header;
  SHARDROUTE_TRY(withContext(file.name(), readInto(file, header)));
  return header;
}

char npyKind(ElementType type) {
  switch (toDLPack(type).code) {
  case kDLInt:
    return 'i';
  case kDLUInt:
    return 'u';
  case kDLFloat:
    return 'f';
  case kDLComplex:
    return 'c';
  default:
    return type == ElementType::I1 ? 'b' : 'V';
  }
}

std::string formatNpyHeader(ElementType type, const Shape &shape) {
  bool ordered = byteWidth(type) > 1 && npyKind(type) != 'V';
  std::string dictionary = concat("{'descr': '", ordered ? nativeOrder : '|', npyKind(type),
                                  byteWidth(type), "', 'fortran_order': False, 'shape': (");
  for (size_t dim = 0; dim < shape.size(); ++dim)
    dictionary += concat(dim > 0 ? ", " : "", shape[dim], shape.size() == 1 ? "," : "");
  dictionary += "), }";

  // The format wants the data aligned to 64 bytes, and version 2 only for headers that need it.
  bool isLong = dictionary.size() + 64 > UINT16_MAX;
  std::string prefix = magic.str() + (isLong ? '\2' : '\1') + std::string(isLong ? 5 : 3, '\0');
  dictionary.resize(llvm::alignTo(prefix.size() + dictionary.size() + 1, 64) - prefix.size() - 1,
                    ' ');
  dictionary += '\n';
  for (size_t byte = 8; byte < prefix.size(); ++byte)
    prefix[byte] = static_cast<char>(dictionary.size() >> (8 * (byte - 8)));
  return prefix + dictionary;
}

} // namespace shardroute::tool
