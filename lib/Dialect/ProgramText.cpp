#include "shardroute/Dialect/ProgramText.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/ConvertUTF.h>

namespace shardroute {

std::string withoutByteOrderMark(std::string_view text) {
  constexpr std::string_view utf8Mark = "\xef\xbb\xbf";
  if (text.starts_with(utf8Mark))
    return std::string(text.substr(utf8Mark.size()));
  // The copy is aligned for 16-bit units.
  std::string copy(text), converted;
  llvm::ArrayRef<char> bytes(copy.data(), copy.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, converted))
    return converted;
  return copy;
}

} // namespace shardroute
