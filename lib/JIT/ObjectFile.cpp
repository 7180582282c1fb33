#include "shardroute/JIT/ObjectFile.h"

#include "Compilation.h"
#include "shardroute/Core/Errors.h"

#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>
#include <mlir/ExecutionEngine/OptUtils.h>
#include <mlir/Target/LLVMIR/Export.h>

namespace shardroute::jit {
namespace {

/// Gathers the code for each group of ranks into one LLVM module.
class ObjectBuilder {
public:
  explicit ObjectBuilder(llvm::TargetMachine &machine) : machine(machine) { configure(all); }

  Status add(mlir::ModuleOp module, const NativeCode &native) {
    std::unique_ptr<llvm::Module> part = mlir::translateModuleToLLVMIR(module, context);
    if (part)
      configure(*part);
    if (!part || llvm::Linker::linkModules(all, std::move(part)))
      return {StatusCode::Unavailable, "cannot translate the program to LLVM"};
    for (const std::string &name : {native.prepareName, native.runName})
      functions.push_back(name.empty() ? llvm::ConstantPointerNull::get(pointer) : claim(name));
    return {};
  }

  Result<std::string> finish(const runtime::Archive &archive, const std::string &symbol,
                             const std::string &recipe) {
    if (all.getNamedValue(symbol))
      return invalidArgument("the object cannot be named ", symbol, ", since it uses that symbol");
    llvm::Constant *table =
        llvm::ConstantArray::get(llvm::ArrayType::get(pointer, functions.size()), functions);
    llvm::Constant *compiled = llvm::ConstantStruct::getAnon(
        {llvm::ConstantInt::get(llvm::Type::getInt64Ty(context), runtime::archiveVersion),
         define(llvm::ConstantDataArray::getString(context, archive.encode())), define(table)});
    define(compiled, llvm::GlobalValue::ExternalLinkage, symbol);
    llvm::embedBufferInModule(all, llvm::MemoryBufferRef(recipe, ""), recipeSection);

    if (llvm::Error error = mlir::makeOptimizingTransformer(2, 0, &machine)(&all))
      return toResult<std::string>(std::move(error));
    llvm::SmallString<0> bytes;
    llvm::raw_svector_ostream stream(bytes);
    llvm::legacy::PassManager passes;
    if (machine.addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
      return Status(StatusCode::Unavailable, "LLVM cannot write objects for this machine");
    passes.run(all);
    return std::string(bytes);
  }

private:
  void configure(llvm::Module &module) const {
    module.setTargetTriple(machine.getTargetTriple());
    module.setDataLayout(machine.createDataLayout());
  }

  /// Hides a function that has just been linked in, which frees its name for the next group.
  llvm::Constant *claim(const std::string &name) {
    llvm::Function *function = all.getFunction(name);
    function->setLinkage(llvm::GlobalValue::InternalLinkage);
    function->setName(concat(name, ".", functions.size()));
    return function;
  }

  llvm::Constant *
  define(llvm::Constant *value,
         llvm::GlobalValue::LinkageTypes linkage = llvm::GlobalValue::PrivateLinkage,
         const std::string &name = "") {
    return new llvm::GlobalVariable(all, value->getType(), /*isConstant=*/true, linkage, value,
                                    name);
  }

  llvm::TargetMachine &machine;
  llvm::LLVMContext context;
  llvm::Module all{"shardroute", context};
  llvm::PointerType *pointer = llvm::PointerType::getUnqual(context);
  std::vector<llvm::Constant *> functions;
};

Result<ObjectFile> compileBound(const Program &program, const Binding &binding,
                                const std::string &symbol, const std::string &recipe) {
  initializeNativeTarget();
  llvm::orc::JITTargetMachineBuilder anyCpu{llvm::Triple(llvm::sys::getProcessTriple())};
  SHARDROUTE_TRY_VALUE(machine, toResult(anyCpu.setRelocationModel(llvm::Reloc::PIC_)
                                             .setCodeModel(llvm::CodeModel::Small)
                                             .createTargetMachine()));
  ObjectBuilder builder(*machine);
  Compilation compilation(
      [&](mlir::ModuleOp module, NativeCode &native) { return builder.add(module, native); },
      /*portable=*/true);

  // A code is emitted when its first rank asks for it, so both lists are in the same order.
  runtime::Archive archive{binding.target.device};
  std::map<const runtime::Code *, int64_t> numbers;
  int64_t mostBytes = 0;
  for (int rank = 0; rank < binding.ranks; ++rank) {
    SHARDROUTE_TRY_VALUE(compiled, compilation.forRank(program.impl(), binding, rank));
    auto [number, isNew] = numbers.try_emplace(compiled->code.get(), numbers.size());
    if (isNew)
      archive.codes.push_back(*compiled->code);
    archive.ranks.push_back({number->second, compiled->arguments, compiled->results});
    archive.explanation = compiled->explanation;
    archive.warnings = compiled->warnings;
    if (rank == 0) {
      archive.argumentLayouts = compiled->argumentLayouts;
      archive.resultLayouts = compiled->resultLayouts;
    }
    mostBytes =
        std::max(mostBytes, compiled->code->neededBytes() + binding.reserveFor(*compiled->code));
  }
  SHARDROUTE_TRY(runtime::verifyWithinLimit(archive.codes.front(), mostBytes));
  SHARDROUTE_TRY_VALUE(bytes, builder.finish(archive, symbol, recipe));
  return ObjectFile{std::move(bytes), std::move(archive)};
}

} // namespace

Result<ObjectFile> compileToObject(const Program &program, int ranks, const Target &target,
                                   std::span<const ArgumentShape> shapes,
                                   const CompileOptions &options, const std::string &symbol,
                                   const std::string &recipe) {
  SHARDROUTE_TRY_VALUE(binding, bindAlike(ranks, target, program.impl(), shapes, options));
  return withinLimit(
      binding, [&](const Binding &bound) { return compileBound(program, bound, symbol, recipe); });
}

} // namespace shardroute::jit
