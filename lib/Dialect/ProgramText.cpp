#include "shardroute/Dialect/ProgramText.h"

#include "ParserTraps.h"
#include "shardroute/Core/Errors.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBufferRef.h>
#include <mlir/Bytecode/BytecodeReader.h>

using llvm::StringRef;

namespace shardroute {
namespace {

constexpr size_t maxProgramBytes = size_t{1} << 30;

std::string tooLarge(const std::string &bytes) {
  return concat("the program has ", bytes, " bytes, but the limit is ", maxProgramBytes);
}

/// Follows how deep a text nests. A bracket is a level, and so is each operator of an affine
/// expression. An alias is as deep as what it stands for.
class Nesting {
public:
  /// Returns the depth that the token reaches.
  int64_t add(StringRef token, const Tokens &following) {
    const int64_t reached = follow(token, following);
    if (definition)
      *definition = std::max(*definition, reached);
    return reached;
  }

private:
  struct Bracket {
    char closer;
    int64_t outerDepth;
  };

  int64_t follow(StringRef token, const Tokens &following) {
    constexpr StringRef openers = "([{<", closers = ")]}>";
    const char first = token.front();
    if (first == '#' || first == '!')
      return followAlias(token, following);
    // An op ends the definition before it.
    if (open.empty() && (token == "module" || first == '"' || first == '%' ||
                         (llvm::isAlpha(first) && token.contains('.'))))
      definition = nullptr;
    if (token.size() == 1 && openers.contains(first)) {
      open.push_back({closers[openers.find(first)], depth++});
    } else if (open.empty()) {
      return 0;
    } else if (first == open.back().closer && token.size() == 1) {
      depth = open.pop_back_val().outerDepth;
    } else if (first == ',') {
      depth = open.back().outerDepth + 1;
    } else if (isAffineOperator(token)) {
      ++depth;
    }
    return depth;
  }

  int64_t followAlias(StringRef name, const Tokens &following) {
    if (open.empty() && following.continueWith({"="})) {
      definition = &aliases[name];
      return 0;
    }
    return depth + aliases.lookup(name);
  }

  bool isAffineOperator(StringRef token) const {
    return llvm::is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token) &&
           open.back().closer == ')';
  }

  llvm::SmallVector<Bracket> open;
  int64_t depth = 0;
  llvm::StringMap<int64_t> aliases;
  /// The depth of the alias that is being defined, if any.
  int64_t *definition = nullptr;
};

TextFault faultAt(StringRef text, StringRef token, std::string message) {
  const StringRef before = text.take_front(token.data() - text.data());
  return {static_cast<int64_t>(before.count('\n') + 1),
          static_cast<int64_t>(before.size() - before.rfind('\n')), std::move(message)};
}

/// MLIR would only call it unexpected, and one that was pasted from a page may look like a space.
std::optional<TextFault> screenCharacter(StringRef text, StringRef token) {
  const llvm::UTF8 *next = token.bytes_begin();
  llvm::UTF32 character = 0;
  if (llvm::isASCII(token.front()) ||
      llvm::convertUTF8Sequence(&next, text.bytes_end(), &character, llvm::strictConversion) !=
          llvm::conversionOK)
    return std::nullopt;
  return faultAt(text, token,
                 concat("found the character U+",
                        llvm::utohexstr(character, false, character > 0xffff ? 0 : 4),
                        ", but outside comments and strings a program must be ASCII"));
}

} // namespace

Result<std::string> readProgramFile(const std::string &path) {
  namespace fs = llvm::sys::fs;
  llvm::Expected<fs::file_t> file =
      path == "-" ? fs::getStdinHandle() : fs::openNativeFileForRead(path);
  if (!file)
    return invalidArgument(path, ": cannot open: ", toString(file.takeError()));
  const llvm::scope_exit closer([&] {
    if (path != "-")
      std::ignore = fs::closeFile(*file);
  });
  // A pipe has the size zero.
  fs::file_status facts;
  if (!fs::status(*file, facts) && facts.getSize() > maxProgramBytes)
    return invalidArgument(path, ": ", tooLarge(concat(facts.getSize())));
  std::string text;
  text.reserve(facts.getSize());
  for (std::array<char, fs::DefaultReadChunkSize> chunk{};;) {
    llvm::Expected<size_t> bytes = fs::readNativeFile(*file, chunk);
    if (!bytes)
      return invalidArgument(path, ": cannot open: ", toString(bytes.takeError()));
    if (*bytes == 0)
      return text;
    if (text.size() + *bytes > maxProgramBytes)
      return invalidArgument(path, ": ", tooLarge(concat("at least ", text.size() + *bytes)));
    text.append(chunk.data(), *bytes);
  }
}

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

Status TextFault::inProgram(const std::string &name) const {
  return invalidArgument(name, ":", line, ":", column, ": error: ", message);
}

std::optional<TextFault> screenProgram(std::string_view text) {
  if (text.size() > maxProgramBytes)
    return TextFault{1, 1, tooLarge(concat(text.size()))};
  if (mlir::isBytecode(llvm::MemoryBufferRef(text, "")))
    return std::nullopt;
  Tokens tokens(text);
  Nesting nesting;
  ParserTraps traps;
  StringRef tooDeep;
  int64_t deepest = 0;
  for (StringRef token; !(token = tokens.next()).empty();) {
    if (std::optional<TextFault> fault = screenCharacter(text, token))
      return fault;
    deepest = std::max(deepest, nesting.add(token, tokens));
    if (deepest > maxNesting && tooDeep.empty())
      tooDeep = token;
    if (std::optional<ParserTraps::Trap> trap = traps.add(token, tokens))
      return faultAt(text, trap->op, std::move(trap->message));
  }
  if (tooDeep.empty())
    return std::nullopt;
  return faultAt(text, tooDeep,
                 concat("the text nests ", deepest, " deep, but the limit is ", maxNesting));
}

} // namespace shardroute
