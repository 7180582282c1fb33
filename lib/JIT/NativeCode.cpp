#include "NativeCode.h"

#include "shardroute/Dialect/Queries.h"
#include "shardroute/Runtime/ABI.h"
#include "shardroute/Runtime/Errors.h"
#include "shardroute/Transforms/Passes.h"

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/ExecutionEngine/ExecutionEngine.h>
#include <mlir/ExecutionEngine/OptUtils.h>
#include <mlir/Interfaces/LoopLikeInterface.h>

#include <mutex>

using namespace mlir;

namespace shardroute::jit {
namespace {

template <typename T>
Result<T> toResult(llvm::Expected<T> expected) {
  if (expected)
    return std::move(*expected);
  return Status(StatusCode::Unavailable,
                "cannot generate code: " + llvm::toString(expected.takeError()));
}

/// A function that only calls the runtime gains nothing from the optimizer, which takes most of
/// the compile time.
bool isWorthOptimizing(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isa<linalg::LinalgOp, LoopLikeOpInterface>(op) ? WalkResult::interrupt()
                                                              : WalkResult::advance();
      })
      .wasInterrupted();
}

Result<std::unique_ptr<ExecutionEngine>> makeEngine(ModuleOp module, bool optimize) {
  static std::once_flag targetReady;
  std::call_once(targetReady, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
  llvm::CodeGenOptLevel level =
      optimize ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None;
  SHARDROUTE_TRY_VALUE(host, toResult(llvm::orc::JITTargetMachineBuilder::detectHost()));
  SHARDROUTE_TRY_VALUE(machine, toResult(host.setCodeGenOptLevel(level).createTargetMachine()));

  // Loops vectorize only if the optimizer knows the machine.
  auto optimizer = makeOptimizingTransformer(2, 0, machine.get());
  ExecutionEngineOptions options;
  if (optimize)
    options.transformer = optimizer;
  options.jitCodeGenOptLevel = level;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  SHARDROUTE_TRY_VALUE(engine,
                       toResult(ExecutionEngine::create(module, options, std::move(machine))));
  engine->registerSymbols([](llvm::orc::MangleAndInterner intern) {
    llvm::orc::SymbolMap symbols;
    for (runtime::RuntimeFunction function : runtime::runtimeFunctions())
      symbols[intern(function.name)] = {llvm::orc::ExecutorAddr::fromPtr(function.address),
                                        llvm::JITSymbolFlags::Exported};
    return symbols;
  });
  return std::move(engine);
}

Status findEntryPoint(ExecutionEngine &engine, StringRef name, runtime::EntryPoint &entry) {
  SHARDROUTE_TRY_VALUE(address, toResult(engine.lookup((entryPrefix + name).str())));
  entry = reinterpret_cast<runtime::EntryPoint>(address);
  return {};
}

} // namespace

TensorInfo tensorInfoOf(Type type) {
  auto tensor = cast<ShapedType>(type);
  return {.dtype = toDLPack(*toElementType(tensor.getElementType())),
          .shape = tensor.getShape().vec(),
          .wholeShape = tensor.getShape().vec(),
          .offset = Shape(tensor.getRank(), 0)};
}

Result<NativeCode> compileToNative(Session &session, ModuleOp module, const std::string &entry) {
  NativeCode native;
  runtime::Code &code = native.code;
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  auto preparer = function->getAttrOfType<FlatSymbolRefAttr>(attr::prepare);
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (function.getArgAttr(number, attr::state))
      code.stateBytes.push_back(byteSize(cast<ShapedType>(type)));
  for (StringRef site : module->getAttrOfType<ArrayAttr>(attr::sites).getAsValueRange<StringAttr>())
    code.sites.push_back(site.str());

  SHARDROUTE_TRY(session.run(module, buildMemoryPipeline));
  native.donors = function->getAttrOfType<DenseI64ArrayAttr>(attr::donors).asArrayRef().vec();
  for (func::FuncOp planned : module.getOps<func::FuncOp>())
    code.workspaceBytes = std::max(
        code.workspaceBytes, planned->getAttrOfType<IntegerAttr>(attr::workspaceBytes).getInt());

  bool optimize = isWorthOptimizing(module);
  SHARDROUTE_TRY(session.run(
      module, [](OpPassManager &manager) { manager.addPass(createLowerToLLVMPass()); }));
  Result<std::unique_ptr<ExecutionEngine>> engine = makeEngine(module, optimize);
  if (!engine.ok())
    return Status(engine.status().code(), session.takeWarnings() + engine.status().message());
  SHARDROUTE_TRY(findEntryPoint(**engine, entry, code.run));
  if (preparer)
    SHARDROUTE_TRY(findEntryPoint(**engine, preparer.getValue(), code.prepare));
  code.owner = std::move(*engine);
  return native;
}

} // namespace shardroute::jit
