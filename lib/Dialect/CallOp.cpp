#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Builders.h>

using namespace mlir;

namespace shardroute {
namespace {

ArrayRef<CalleeSignature> signatures() {
  // Never destroyed, since a daemon thread may be compiling while the process exits.
  static const auto *all = new std::vector<CalleeSignature>{
#define GET_SIGNATURES
#include "shardroute/Dialect/Callees.inc"
  };
  return *all;
}

} // namespace

const CalleeSignature &signatureOf(Callee callee) {
  return signatures()[static_cast<size_t>(callee)];
}

ParseResult parseCallee(AsmParser &parser, IntegerAttr &id) {
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  const auto *found =
      llvm::find_if(signatures(), [&](const auto &each) { return each.name == name; });
  if (found == signatures().end())
    return parser.emitError(parser.getNameLoc(), "calls ")
           << name << ", but the runtime has no such function";
  id = parser.getBuilder().getI32IntegerAttr(static_cast<int32_t>(found - signatures().begin()));
  return success();
}

void printCallee(AsmPrinter &printer, Operation * /*op*/, IntegerAttr id) {
  printer << signatures()[id.getInt()].name;
}

ParseResult parseWords(AsmParser &parser, IntegerAttr id, DenseI64ArrayAttr &words) {
  const CalleeSignature &callee = signatures()[id.getInt()];
  Shape values(callee.words.size());
  auto parseOne = [&]() -> ParseResult {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return failure();
    if (auto found = llvm::find(callee.words, name); found != callee.words.end())
      return parser.parseInteger(values[found - callee.words.begin()]);
    return parser.emitError(parser.getNameLoc(), "has the parameter ")
           << name << ", but " << callee.name << " takes <" << llvm::join(callee.words, ", ")
           << ">";
  };
  const ParseResult parsed =
      parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalLessGreater, parseOne);
  words = parser.getBuilder().getDenseI64ArrayAttr(values);
  return parsed;
}

void printWords(AsmPrinter &printer, Operation * /*op*/, IntegerAttr id, DenseI64ArrayAttr words) {
  SmallVector<std::string> given;
  for (auto [name, value] : llvm::zip(signatures()[id.getInt()].words, words.asArrayRef()))
    if (value != 0)
      given.push_back(concat(name.str(), " = ", value));
  if (!given.empty())
    printer << " <" << llvm::join(given, ", ") << ">";
}

LogicalResult CallOp::verify() {
  if (getGroup() != 0) {
    auto module = (*this)->getParentOfType<ModuleOp>();
    auto groups = module ? module->getAttrOfType<ArrayAttr>(attr::groups) : nullptr;
    if (const size_t count = groups ? groups.size() : 0; static_cast<size_t>(getGroup()) > count)
      return emitOpError() << "runs on group " << getGroup() << ", but the module lists "
                           << counted(count, "group");
  }
  if (getId() >= signatures().size())
    return emitOpError() << "calls function " << getId() << ", but there are "
                         << signatures().size();
  const CalleeSignature &callee = signatureOf(getCallee());
  if (getWords().size() != callee.words.size())
    return emitOpError() << "has " << counted(getWords().size(), "word") << " of parameters, but "
                         << callee.name << " takes " << callee.words.size();
  if (!callee.isVariadic && getNumOperands() != callee.buffers.size())
    return emitOpError() << "has " << counted(getNumOperands(), "operand") << ", but "
                         << callee.name << " takes (" << llvm::join(callee.buffers, ", ") << ")";
  SmallVector<Type> wanted;
  for (int64_t operand : getWrites())
    if (Type type = getOperand(operand).getType(); isa<TensorType>(type))
      wanted.push_back(type);
  if (llvm::equal(getResultTypes(), wanted))
    return success();
  return emitOpError() << "has results (" << getResultTypes()
                       << "), but must have those of the tensors that it writes, (" << wanted
                       << ")";
}

void CallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Write::get(), RuntimeResource::get());
  for (OpOperand &operand : getBuffersMutable()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (llvm::is_contained(getWrites(), operand.getOperandNumber()))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

} // namespace shardroute
