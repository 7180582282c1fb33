#include "ProgramDifference.h"

#include "shardroute/Core/Difference.h"
#include "shardroute/Core/Errors.h"

#include <llvm/Support/MemoryBufferRef.h>
#include <llvm/Support/raw_ostream.h>
#include <mlir/Bytecode/BytecodeReader.h>

namespace shardroute::jit {
namespace {

/// The part of a line around a column, with what cannot be seen spelled out.
std::string excerpt(std::string_view line, size_t column) {
  constexpr size_t reach = 60;
  const size_t start = column - std::min(column, reach);
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << (start > 0 ? "..." : "");
  stream.write_escaped(line.substr(start, 2 * reach), /*UseHexEscapes=*/true);
  stream << (start + 2 * reach < line.size() ? "..." : "");
  return text;
}

bool isBytecode(std::string_view text) { return mlir::isBytecode(llvm::MemoryBufferRef(text, "")); }

std::string describeDifference(std::string_view first, std::string_view second, int other) {
  if (isBytecode(first) != isBytecode(second))
    return concat("only that of rank ", isBytecode(first) ? 0 : other, " is bytecode");
  if (isBytecode(first))
    return concat("their bytecode differs from byte ",
                  std::ranges::mismatch(first, second).in1 - first.begin());
  const auto [line, column, ofFirst, ofSecond] = runtime::firstDifferingLine(first, second);
  if (ofFirst == ofSecond)
    return concat("that of rank ", first.size() < second.size() ? 0 : other, " ends in line ",
                  line);
  return concat("they first differ in line ", line, ", column ", column,
                "\nrank 0: ", excerpt(ofFirst, column), "\nrank ", other, ": ",
                excerpt(ofSecond, column));
}

} // namespace

Status explainDifferentPrograms(runtime::Rank &rank, const Source &mine, int other) {
  // Texts may be long, so only two travel, and only to rank 0.
  const bool speaks = rank.rank() == 0 || rank.rank() == other;
  const std::string title = concat("@", mine.entry, " of ", mine.name);
  SHARDROUTE_TRY_VALUE(titles, rank.gather("compile", speaks ? title : std::string_view()));
  SHARDROUTE_TRY_VALUE(texts, rank.gather("compile", speaks ? mine.text : std::string_view()));
  std::string message;
  if (rank.rank() == 0) {
    message = concat("rank 0 compiles ", title, ", but rank ", other, " compiles ", titles[other]);
    if (texts[0] != texts[other])
      message += "; " + describeDifference(texts[0], texts[other], other);
  }
  SHARDROUTE_TRY_VALUE(messages, rank.allGather("compile", message));
  return invalidArgument(messages.front());
}

} // namespace shardroute::jit
