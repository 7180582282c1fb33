// MLIR reads bytecode without recursion, but for the attributes and types that it stores as text.
// So those are screened first, and the rest once it has been read and before it is verified.

#include "shardroute/Dialect/Bytecode.h"

#include "ParserTraps.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/ProgramText.h"

#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <mlir/Bytecode/Encoding.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/IR/AsmState.h>

#include <bit>

using namespace mlir;

namespace shardroute {
namespace {

/// Gives zeros and empty strings past the end.
struct Cursor {
  StringRef take(uint64_t bytes) {
    const StringRef taken = rest.take_front(bytes);
    rest = rest.drop_front(taken.size());
    return taken;
  }

  uint8_t byte() { return rest.empty() ? 0 : take(1).front(); }

  /// The trailing zeros of its first byte count the further ones.
  uint64_t number() {
    const uint8_t first = byte();
    const int further = std::countr_zero(first);
    uint64_t high = 0;
    for (int place = 0; place < further; ++place)
      high |= uint64_t{byte()} << (8 * place);
    return first == 0 ? high : (high << 8 | first) >> (further + 1);
  }

  StringRef rest;
};

SmallVector<StringRef> textEntriesOf(StringRef program) {
  constexpr uint8_t isAligned = 0x80;
  Cursor file{program.drop_front(4)}, entries, sizes;
  file.number();
  file.rest = file.rest.split('\0').second;
  while (!file.rest.empty()) {
    const uint8_t id = file.byte();
    const uint64_t length = file.number();
    if (id & isAligned) {
      const uint64_t alignment = std::max<uint64_t>(file.number(), 1);
      file.take((alignment - (program.size() - file.rest.size()) % alignment) % alignment);
    }
    const StringRef section = file.take(length);
    if ((id & ~isAligned) == bytecode::Section::kAttrType)
      entries.rest = section;
    if ((id & ~isAligned) == bytecode::Section::kAttrTypeOffset)
      sizes.rest = section;
  }
  // After the two totals come groups, each with its dialect and its count.
  sizes.number();
  sizes.number();
  SmallVector<StringRef> texts;
  while (!sizes.rest.empty()) {
    sizes.number();
    for (uint64_t left = sizes.number(); left > 0 && !sizes.rest.empty(); --left) {
      const uint64_t sizeAndIsBinary = sizes.number();
      if (const StringRef entry = entries.take(sizeAndIsBinary >> 1); sizeAndIsBinary % 2 == 0)
        texts.push_back(entry.rtrim('\0'));
    }
  }
  return texts;
}

/// Of attributes and types, which may share parts. It stops counting beyond the limit.
class Heights {
public:
  template <typename Element>
  int64_t of(Element element, int64_t depth = 0) {
    if (depth > maxNesting)
      return 1;
    if (const int64_t known = heights.lookup(element.getAsOpaquePointer()))
      return known;
    int64_t height = 0;
    auto visit = [&](auto part) { height = std::max(height, of(part, depth + 1)); };
    element.walkImmediateSubElements(visit, visit);
    return heights[element.getAsOpaquePointer()] = height + 1;
  }

private:
  DenseMap<const void *, int64_t> heights;
};

int64_t heightOf(Operation *op, Heights &heights) {
  int64_t height =
      std::max(heights.of<Attribute>(op->getAttrDictionary()), heights.of<Attribute>(op->getLoc()));
  for (Type type : op->getResultTypes())
    height = std::max(height, heights.of(type));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (BlockArgument argument : block.getArguments())
        height = std::max(
            {height, heights.of(argument.getType()), heights.of<Attribute>(argument.getLoc())});
  return height;
}

/// Outer ones first, each with its depth.
std::vector<std::pair<Operation *, int64_t>> opsWithin(Block &top) {
  std::vector<std::pair<Operation *, int64_t>> ops;
  for (Operation &op : top)
    ops.emplace_back(&op, 0);
  for (size_t next = 0; next < ops.size(); ++next) {
    const auto [outer, depth] = ops[next];
    for (Region &region : outer->getRegions())
      for (Operation &op : region.getOps())
        ops.emplace_back(&op, depth + 1);
  }
  return ops;
}

std::optional<std::string> screenOps(StringRef program, const DialectRegistry &registry) {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  const ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) {});
  // The copy is aligned.
  const auto buffer = llvm::MemoryBuffer::getMemBufferCopy(program);
  Block top;
  if (failed(readBytecodeFile(*buffer, &top, ParserConfig(&context, /*verifyAfterParse=*/false))))
    return std::nullopt;
  const auto ops = opsWithin(top);
  Heights heights;
  std::optional<std::string> fault;
  for (auto [op, depth] : ops) {
    if (depth > maxNesting || heightOf(op, heights) > maxNesting)
      fault = concat("the bytecode nests more than ", maxNesting, " deep, which is the limit");
    else if (auto order = op->getAttrOfType<DenseI64ArrayAttr>("permutation");
             order && order.empty() && isa<linalg::TransposeOp>(op))
      fault = emptyTransposeMessage;
    if (fault)
      break;
  }
  // Erasing an op would otherwise recurse into its regions.
  for (Operation *op : llvm::reverse(llvm::make_first_range(ops))) {
    op->dropAllDefinedValueUses();
    op->erase();
  }
  return fault;
}

} // namespace

Status screenBytecode(std::string_view program, const std::string &name,
                      void (*registerDialects)(DialectRegistry &)) {
  if (!isBytecode(llvm::MemoryBufferRef(program, "")))
    return {};
  for (StringRef text : textEntriesOf(program))
    if (std::optional<TextFault> fault = screenProgram(text))
      return invalidArgument(name, ": error: in an attribute or a type, ", fault->message);
  DialectRegistry registry;
  registerDialects(registry);
  const std::optional<std::string> fault = screenOps(program, registry);
  return fault ? invalidArgument(name, ": error: ", *fault) : Status();
}

} // namespace shardroute
