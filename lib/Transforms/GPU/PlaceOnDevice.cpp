#include "Calls/Calls.h"
#include "GPU/Builders.h"
#include "GPU/Ptx.h"

#include "shardroute/Core/Buffers.h"

#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_PLACEONDEVICEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

LogicalResult verifyNoHostAccess(func::FuncOp function) {
  auto check = [](Operation *op) -> WalkResult {
    auto store = dyn_cast<memref::StoreOp>(op);
    if (!isa<linalg::LinalgOp, memref::LoadOp, memref::StoreOp, memref::CopyOp>(op) ||
        (store && store.getMemref().getDefiningOp<memref::AllocaOp>()))
      return WalkResult::advance();
    return op->emitOpError("would touch a device's elements from the host; run "
                           "shard-map-to-threads and shard-outline-kernels first");
  };
  return failure(failed(requireWorkspace(function)) ||
                 function.walk<WalkOrder::PreOrder>(check).wasInterrupted());
}

int64_t workspaceBytesOf(func::FuncOp function) {
  return function->getAttrOfType<IntegerAttr>(attr::workspaceBytes).getInt();
}

void setWorkspaceBytes(func::FuncOp function, int64_t bytes) {
  Builder builder(function.getContext());
  function.getArguments().back().setType(MemRefType::get({bytes}, builder.getI8Type()));
  function->setAttr(attr::workspaceBytes, builder.getI64IntegerAttr(bytes));
  updateFunctionType(function);
}

func::FuncOp ensurePreparer(func::FuncOp function) {
  if (func::FuncOp preparer = preparerOf(function))
    return preparer;
  func::FuncOp preparer = addPreparer(function, function.getArgumentTypes().back());
  auto builder = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &preparer.front());
  func::ReturnOp::create(builder);
  setWorkspaceBytes(preparer, workspaceBytesOf(function));
  return preparer;
}

/// The functions that are given the same workspace.
SmallVector<func::FuncOp> familyOf(func::FuncOp function) {
  SmallVector<func::FuncOp> family = {preparerOf(function), function, backwardOf(function)};
  llvm::erase(family, func::FuncOp());
  return family;
}

/// What lies beyond the temporaries of a whole family stays there.
void uploadConstants(func::FuncOp function) {
  SmallVector<memref::GetGlobalOp> uses;
  for (func::FuncOp user : familyOf(function))
    user.walk([&](memref::GetGlobalOp use) { uses.push_back(use); });
  if (uses.empty())
    return;

  ImplicitLocOpBuilder builder(function.getLoc(), function.getContext());
  func::FuncOp preparer = ensurePreparer(function);
  int64_t end = 0;
  for (func::FuncOp user : familyOf(function))
    end = std::max(end, workspaceBytesOf(user));
  DenseMap<StringRef, int64_t> offsets;
  for (memref::GetGlobalOp use : uses) {
    auto placeIn = [&](func::FuncOp owner) -> Value {
      return memref::ViewOp::create(builder, use.getType(), owner.getArguments().back(),
                                    arith::ConstantIndexOp::create(builder, offsets[use.getName()]),
                                    ValueRange());
    };
    if (offsets.try_emplace(use.getName(), end).second) {
      int64_t bytes = byteSize(use.getType());
      end += runtime::alignBuffer(bytes);
      builder.setInsertionPointToStart(&preparer.front());
      SmallVector<Value> buffers = {builder.clone(*use)->getResult(0), placeIn(preparer)};
      calls::Upload::with(runtime::CopyParams::contiguous(bytes)).call(builder, buffers);
    }
    builder.setInsertionPoint(use);
    use.replaceAllUsesWith(placeIn(use->getParentOfType<func::FuncOp>()));
    use.erase();
  }
  for (func::FuncOp user : familyOf(function))
    setWorkspaceBytes(user, end);
}

LogicalResult loadKernels(ModuleOp module, gpu::GPUModuleOp kernels, StringRef libdevice) {
  const runtime::LoadParams params{
      llvm::count_if(*kernels.getBody(), llvm::IsaPred<gpu::GPUFuncOp>)};
  if (failed(lowerToNVVM(kernels)))
    return failure();
  FailureOr<std::string> ptx = compileToPtx(kernels, libdevice);
  if (failed(ptx))
    return failure();
  kernels.erase();

  ptx->push_back('\0');
  ImplicitLocOpBuilder builder(module.getLoc(), module.getContext());
  auto text = LLVM::GlobalOp::create(
      builder, LLVM::LLVMArrayType::get(builder.getI8Type(), ptx->size()), /*isConstant=*/true,
      LLVM::Linkage::Private, "shardroute_ptx", builder.getStringAttr(*ptx));
  SymbolTable(module).insert(text);
  return forEachEntry(module, [&](func::FuncOp function) {
    builder.setInsertionPointToStart(&ensurePreparer(function).front());
    Value address = LLVM::PtrToIntOp::create(builder, builder.getI64Type(),
                                             LLVM::AddressOfOp::create(builder, text));
    callWithWords(builder, calls::Load::with(params), address);
    return success();
  });
}

struct PlaceOnDevicePass : impl::PlaceOnDevicePassBase<PlaceOnDevicePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerPtxTranslation(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(forEachFunction(module, verifyNoHostAccess)) ||
        failed(forEachEntry(module, [](func::FuncOp function) {
          uploadConstants(function);
          return success();
        })))
      return signalPassFailure();
    auto kernels = module.getOps<gpu::GPUModuleOp>();
    if (!kernels.empty() && failed(loadKernels(module, *kernels.begin(), libdevice)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
