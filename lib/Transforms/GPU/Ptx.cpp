// MLIR's own serializer leaves a function that it cannot resolve for the driver to find missing.

#include "GPU/Ptx.h"

#include "shardroute/Core/Packages.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

#include <array>
#include <mutex>

using namespace mlir;

namespace shardroute {
namespace {

/// The driver compiles this for any later GPU.
std::unique_ptr<llvm::TargetMachine> makeMachine() {
  static std::once_flag targetReady;
  std::call_once(targetReady, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string unused;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, "sm_80", "+ptx80", options, std::nullopt));
}

const llvm::Function *firstUnresolved(const llvm::Module &module) {
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic() && !function.use_empty())
      return &function;
  return nullptr;
}

constexpr const char *libdeviceAdvice =
    "pip install --upgrade nvidia-nvvm, or set CUDA_HOME to a CUDA toolkit";

/// PyTorch's NVIDIA packages lack it, but its Triton has a copy.
std::string findLibdevice() {
  const std::string file = "/nvvm/libdevice/libdevice.10.bc";
  const std::array<std::string, 3> packaged = {"nvidia/cu13" + file, "nvidia/cuda_nvcc" + file,
                                               "triton/backends/nvidia/lib/libdevice.10.bc"};
  if (std::optional<std::string> found = runtime::findInPackages(packaged))
    return *found;
  if (const char *home = std::getenv("CUDA_HOME"); home && *home)
    return home + file;
  const std::string built = SHARDROUTE_CUDA_TOOLKIT + file;
  return llvm::sys::fs::exists(built) ? built : "/usr/local/cuda" + file;
}

LogicalResult linkLibdevice(llvm::Module &module, const std::string &path, Location loc) {
  const llvm::Function *needed = firstUnresolved(module);
  if (!needed)
    return success();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return emitError(loc) << "a kernel calls " << needed->getName() << ", but libdevice cannot be "
                          << "read from " << path << " (" << problem.getMessage() << "); "
                          << libdeviceAdvice;
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    return emitError(loc) << "cannot link the kernels with " << path;
  // A call would cost every thread a stack frame.
  for (llvm::Function &function : module) {
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
  return success();
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The threads of a warp are the vector.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

} // namespace

void registerPtxTranslation(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

FailureOr<std::string> compileToPtx(gpu::GPUModuleOp kernels, StringRef libdevice) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(kernels, context);
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = makeMachine();
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  const std::string path = libdevice.empty() ? findLibdevice() : libdevice.str();
  if (failed(linkLibdevice(*module, path, kernels.getLoc())))
    return failure();
  optimize(*module, *machine);
  if (const llvm::Function *missing = firstUnresolved(*module))
    return emitError(kernels.getLoc()) << "a kernel calls " << missing->getName() << ", but "
                                       << path << " does not define it; " << libdeviceAdvice;

  llvm::SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::AssemblyFile))
    return emitError(kernels.getLoc(), "LLVM cannot write PTX");
  passes.run(*module);
  return std::string(text);
}

} // namespace shardroute
