#include "Session.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Dialect.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Support/DebugStringHelper.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Transforms/Passes.h>

using namespace mlir;

namespace shardroute::jit {
namespace {

DialectRegistry makeRegistry() {
  DialectRegistry registry;
  registerDialects(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  return registry;
}

Result<func::FuncOp> findEntry(ModuleOp module, const std::string &name, const std::string &entry) {
  SmallVector<func::FuncOp> candidates;
  SmallVector<std::string> names;
  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    if (function.getName() == (entry.empty() ? "main" : entry))
      return function;
    names.push_back("@" + function.getName().str());
    if (entry.empty() && function.isPublic())
      candidates.push_back(function);
  }
  if (candidates.size() == 1)
    return candidates.front();
  return invalidArgument(name, ": the entry must be ",
                         entry.empty() ? "@main or the only public function" : "@" + entry,
                         ", but the program has ",
                         names.empty() ? "no function" : llvm::join(names, ", "));
}

} // namespace

Session::Session()
    : context(makeRegistry(), MLIRContext::Threading::DISABLED),
      remarkHandler(&context, [this](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Remark)
          return failure();
        addRemark(diagnostic);
        return success();
      }) {
  context.printOpOnDiagnostic(false);
}

void Session::addRemark(Diagnostic &remark) {
  auto file = remark.getLocation()->findInstanceOf<FileLineColLoc>();
  if (file)
    remarks += concat(file.getFilename().str(), ":", file.getLine(), ": ");
  remarks += remark.str() + "\n";

  // See Explanation.h.
  ArrayRef<DiagnosticArgument> metadata = remark.getMetadata();
  if (metadata.empty())
    return;
  auto type = cast<RankedTensorType>(metadata[1].getAsType());
  remarkedValues.push_back(
      {concat(metadata[0].getAsString().str(), file ? concat(", line ", file.getLine()) : ""),
       debugString(type.getElementType()), type.getShape().vec(),
       cast<ShardingAttr>(metadata[2].getAsAttribute()).getValue()});
}

Result<OwningOpRef<ModuleOp>> Session::parse(const std::string &text, const std::string &name,
                                             std::string &entry) {
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, name), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return takeFailure();
  SHARDROUTE_TRY_VALUE(chosen, findEntry(*module, name, entry));
  if (chosen.isExternal())
    return invalidArgument(name, ": the entry @", chosen.getName().str(), " has no body");
  entry = chosen.getName();
  for (func::FuncOp function : module->getOps<func::FuncOp>())
    function == chosen ? function.setPublic() : function.setPrivate();
  SHARDROUTE_TRY(
      run(*module, [](OpPassManager &manager) { manager.addPass(createSymbolDCEPass()); }));
  return module;
}

Status Session::run(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  PassManager manager(&context, ModuleOp::getOperationName());
  addPasses(manager);
  return succeeded(manager.run(module)) ? Status() : takeFailure();
}

Status Session::takeFailure() {
  const std::string printed = takeWarnings();
  StringRef message = StringRef(printed).rtrim();
  // The error of an option has no place in the program.
  message.consume_front("<unknown>:0: error: ");
  return invalidArgument(message.str());
}

} // namespace shardroute::jit
