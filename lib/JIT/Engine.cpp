// Machine code in this process.

#include "NativeCode.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Plan/Calls.h"

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/DynamicLibrary.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <mlir/ExecutionEngine/ExecutionEngine.h>
#include <mlir/ExecutionEngine/OptUtils.h>

#include <mutex>

using namespace mlir;

namespace shardroute::jit {
namespace {

/// In the JIT's code model each callee's address takes a register. Within a block it is shared by
/// all calls, and allocating registers for thousands of those takes quadratic time.
void splitLongRunsOfCalls(llvm::Function &function) {
  constexpr int64_t callsPerBlock = 200;
  SmallVector<llvm::Instruction *> starts;
  for (llvm::BasicBlock &block : function) {
    int64_t calls = 0;
    for (llvm::Instruction &step : block)
      if (isa<llvm::CallInst>(step) && ++calls % callsPerBlock == 0)
        starts.push_back(&step);
  }
  for (llvm::Instruction *start : starts)
    start->getParent()->splitBasicBlock(start);
  // Otherwise the code generator joins the blocks again.
  if (!starts.empty()) {
    function.addFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::OptimizeNone);
  }
}

/// Code calls these for what the CPU lacks, such as rounding f64 to f16. The JIT searches only
/// global symbols, and a host that loads us locally, as Python does, leaves theirs out.
void exposeCRuntime() {
  static std::once_flag exposed;
  std::call_once(exposed, [] {
    for (const char *library : {"libgcc_s.so.1", "libm.so.6"})
      llvm::sys::DynamicLibrary::LoadLibraryPermanently(library);
  });
}

Result<std::unique_ptr<ExecutionEngine>> makeEngine(ModuleOp module, bool optimize) {
  initializeNativeTarget();
  exposeCRuntime();
  llvm::CodeGenOptLevel level =
      optimize ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None;
  SHARDROUTE_TRY_VALUE(host, toResult(llvm::orc::JITTargetMachineBuilder::detectHost()));
  SHARDROUTE_TRY_VALUE(machine, toResult(host.setCodeGenOptLevel(level).createTargetMachine()));

  // Loops vectorize only if the optimizer knows the machine.
  auto optimizer = [passes = makeOptimizingTransformer(2, 0, machine.get())](llvm::Module *code) {
    llvm::Error outcome = passes(code);
    for (llvm::Function &function : *code)
      if (!function.hasLocalLinkage())
        splitLongRunsOfCalls(function);
    return outcome;
  };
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
  SHARDROUTE_TRY_VALUE(address, toResult(engine.lookup(name)));
  entry = reinterpret_cast<runtime::EntryPoint>(address);
  return {};
}

} // namespace

void initializeNativeTarget() {
  static std::once_flag targetReady;
  std::call_once(targetReady, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  });
}

std::string findVectorMath(bool portable) {
  // Only x86-64 has this name, and only from the release on that has all functions.
  static const bool found = [] {
    auto library = llvm::sys::DynamicLibrary::getPermanentLibrary("libmvec.so.1");
    return library.isValid() && library.getAddressOfSymbol("_ZGVbN4v_tanhf");
  }();
  if (!found)
    return "";
  return !portable && llvm::sys::getHostCPUFeatures().lookup("avx2") ? "avx2" : "sse";
}

Status loadIntoProcess(ModuleOp module, NativeCode &native) {
  SHARDROUTE_TRY_VALUE(engine, makeEngine(module, native.worthOptimizing));
  SHARDROUTE_TRY(findEntryPoint(*engine, native.runName, native.code.run));
  if (!native.prepareName.empty())
    SHARDROUTE_TRY(findEntryPoint(*engine, native.prepareName, native.code.prepare));
  if (!native.backwardName.empty())
    SHARDROUTE_TRY(findEntryPoint(*engine, native.backwardName, native.code.backward));
  native.code.owner = std::move(engine);
  return {};
}

} // namespace shardroute::jit
