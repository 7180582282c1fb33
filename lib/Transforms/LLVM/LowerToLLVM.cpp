#include "Support/Structured.h"
#include "LLVM/ExpandArithmetic.h"

#include "shardroute/Runtime/Plan/Calls.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/ConvertToLLVM/ToLLVMPass.h>
#include <mlir/Conversion/LLVMCommon/MemRefBuilder.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLibm/MathToLibm.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/LLVMIR/FunctionCallUtils.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Linalg/Passes.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Math/Transforms/Passes.h>
#include <mlir/Dialect/MemRef/Transforms/Passes.h>
#include <mlir/Dialect/MemRef/Utils/MemRefUtils.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/Transforms/DialectConversion.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_LOWERTOLLVMPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Gives functions and calls the runtime's ABI. Upstream's conversions do the rest.
class AbiLowering {
public:
  explicit AbiLowering(ModuleOp module)
      : module(module), builder(module.getLoc(), module.getContext()), types(module.getContext()),
        pointer(builder.getType<LLVM::LLVMPointerType>()) {}

  LogicalResult lower(func::FuncOp function) {
    if (isOutlined(function))
      return success();
    if (failed(requireWorkspace(function)))
      return failure();
    for (Type type : function.getArgumentTypes())
      if (!isPlainBuffer(type))
        return function.emitError()
               << "an argument has type " << type
               << ", but must be a contiguous buffer of static size; run shard-bufferize first";
    lowerSignature(function);
    auto lowerCall = [&](CallOp call) -> WalkResult {
      return lower(call, function.getArgument(0));
    };
    return failure(function.walk(lowerCall).wasInterrupted());
  }

private:
  void lowerSignature(func::FuncOp function) {
    Block &body = function.front();
    auto buffers = llvm::to_vector(body.getArguments());
    builder.setLoc(function.getLoc());
    DenseMap<Value, Operation *> firstUsers;
    for (Operation &op : body)
      op.walk([&](Operation *user) {
        for (Value operand :
             llvm::make_filter_range(user->getOperands(), llvm::IsaPred<BlockArgument>))
          firstUsers.try_emplace(operand, &op);
      });
    body.addArgument(pointer, function.getLoc());
    Value list = body.addArgument(pointer, function.getLoc());
    int32_t next = 0;
    for (BlockArgument buffer : buffers) {
      if (function.getArgAttr(buffer.getArgNumber(), attr::invariant) && buffer.use_empty())
        continue;
      // Thousands of loads in a row would take LLVM quadratic time.
      builder.setInsertionPoint(firstUsers.lookup_or(buffer, body.getTerminator()));
      Value place = LLVM::GEPOp::create(builder, pointer, pointer, list, LLVM::GEPArg(next++));
      buffer.replaceAllUsesWith(bufferAt(LLVM::LoadOp::create(builder, pointer, place),
                                         cast<MemRefType>(buffer.getType())));
    }
    body.eraseArguments(0, buffers.size());
    function.removeArgAttrsAttr();
    function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    function.setName((entryPrefix + function.getName()).str());
    function.setPublic();
    updateFunctionType(function);
  }

  /// `MemRefDescriptor::fromStaticShape` takes the strides of an empty buffer for dynamic.
  Value bufferAt(Value address, MemRefType type) {
    Location loc = builder.getLoc();
    auto descriptor = MemRefDescriptor::poison(builder, loc, types.convertType(type));
    descriptor.setAllocatedPtr(builder, loc, address);
    descriptor.setAlignedPtr(builder, loc, address);
    descriptor.setConstantOffset(builder, loc, 0);
    for (auto [dim, extent] : llvm::enumerate(type.getShape())) {
      descriptor.setConstantSize(builder, loc, dim, extent);
      descriptor.setConstantStride(builder, loc, dim, product(type.getShape().drop_front(dim + 1)));
    }
    return UnrealizedConversionCastOp::create(builder, type, Value(descriptor)).getResult(0);
  }

  /// Equal parameters share one constant.
  LLVM::GlobalOp constantFor(CallOp call) {
    Shape words = call.getWords().vec();
    llvm::append_range(words, call.getTables());
    const DenseI64ArrayAttr params = builder.getDenseI64ArrayAttr(words);
    LLVM::GlobalOp &global = constants[params];
    if (global)
      return global;
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(module.getBody()); // Searches for functions stop before these.
    return global = LLVM::GlobalOp::create(
               builder, LLVM::LLVMArrayType::get(builder.getI64Type(), params.size()),
               /*isConstant=*/true, LLVM::Linkage::Private,
               "shardroute_params_" + std::to_string(constants.size()),
               builder.getI64TensorAttr(params.asArrayRef()));
  }

  LogicalResult lower(CallOp call, Value context) {
    builder.setLoc(call.getLoc());
    builder.setInsertionPoint(call);
    if (call.getGroup() != 0)
      context = LLVM::GEPOp::create(
          builder, pointer,
          LLVM::LLVMArrayType::get(builder.getI8Type(), sizeof(runtime::CallContext)), context,
          LLVM::GEPArg(static_cast<int32_t>(call.getGroup())));
    SmallVector<Value> operands = {context, LLVM::AddressOfOp::create(builder, constantFor(call))};
    for (Value buffer : call.getBuffers()) {
      auto type = dyn_cast<MemRefType>(buffer.getType());
      if (!type || !(isPlainBuffer(type) || memref::isStaticShapeAndContiguousRowMajor(type)))
        return call.emitOpError() << "has an operand of type " << buffer.getType()
                                  << ", but needs contiguous buffers; run shard-bufferize first";
      MemRefDescriptor descriptor(
          UnrealizedConversionCastOp::create(builder, types.convertType(type), buffer)
              .getResult(0));
      operands.push_back(isPlainBuffer(type)
                             ? descriptor.alignedPtr(builder, call.getLoc())
                             : descriptor.bufferPtr(builder, call.getLoc(), types, type));
    }
    FailureOr<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
        builder, module, ("shardroute_rt_" + signatureOf(call.getCallee()).name).str(),
        SmallVector<Type>(operands.size(), pointer), builder.getType<LLVM::LLVMVoidType>(),
        /*isVarArg=*/false, /*isReserved=*/false, &symbols);
    if (failed(callee))
      return failure();
    LLVM::CallOp::create(builder, *callee, operands);
    call.erase();
    return success();
  }

  ModuleOp module;
  ImplicitLocOpBuilder builder;
  LLVMTypeConverter types;
  Type pointer;
  DenseMap<Attribute, LLVM::GlobalOp> constants;
  SymbolTableCollection symbols;
};

/// But for the functions that LLVM computes exactly, and for whole vectors at once.
LogicalResult callLibm(ModuleOp module) {
  using namespace math;
  ConversionTarget target(*module.getContext());
  target.addLegalDialect<arith::ArithDialect, func::FuncDialect, vector::VectorDialect>();
  target.addLegalOp<AbsFOp, CeilOp, FloorOp, RoundEvenOp, RoundOp, RsqrtOp, SqrtOp, TruncOp>();
  target.addDynamicallyLegalOp<FmaOp>(
      [](FmaOp op) { return !getElementTypeOrSelf(op.getType()).isBF16(); });
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

bool hasBrainFloats(ModuleOp module) {
  AttrTypeWalker walker;
  walker.addWalk([](BFloat16Type) { return WalkResult::interrupt(); });
  auto mentions = [&](Type type) { return walker.walk(type).wasInterrupted(); };
  auto find = [&](Operation *op) -> WalkResult {
    return failure(llvm::any_of(op->getOperandTypes(), mentions) ||
                   llvm::any_of(op->getResultTypes(), mentions));
  };
  return module.walk(find).wasInterrupted();
}

/// LLVM would call helpers for bf16 that the C runtime may not have.
OpPassManager brainFloatEmulation() {
  OpPassManager steps(ModuleOp::getOperationName());
  steps.addPass(math::createMathExtendToSupportedTypes({.extraTypeStrs = {"f16"}}));
  steps.addPass(arith::createArithEmulateUnsupportedFloats({.sourceTypeStrs = {"bf16"}}));
  return steps;
}

/// Upstream's pass for this would fold away the rounding between two ops on bf16, and expand
/// `maximumf` to code that takes -0.0 for +0.0.
void expandConversionsAndDivisions(ModuleOp module) {
  module.walk([](arith::ExtFOp op) {
    if (!getElementTypeOrSelf(op.getIn()).isBF16() || getElementTypeOrSelf(op.getType()).isF32())
      return;
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Type single = withElements(op.getType(), builder.getF32Type());
    op.setOperand(arith::ExtFOp::create(builder, single, op.getIn()));
  });
  RewritePatternSet patterns(module.getContext());
  arith::populateExpandBFloat16Patterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
}

/// By now they are only moved. LLVM would move them as f32, and need a helper to narrow them again.
void holdBrainFloatsAsIntegers(ModuleOp module) {
  Type bits = IntegerType::get(module.getContext(), 16);
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BFloat16Type) { return bits; });
  replacer.addReplacement([&](FloatAttr real) -> std::pair<Attribute, WalkResult> {
    if (!real.getType().isBF16())
      return {real, WalkResult::skip()};
    return {IntegerAttr::get(bits, real.getValue().bitcastToAPInt()), WalkResult::skip()};
  });
  replacer.addReplacement([&](DenseElementsAttr all) -> std::pair<Attribute, WalkResult> {
    return {all.getElementType().isBF16() ? all.bitcast(bits) : all, WalkResult::skip()};
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

OpPassManager upstreamConversions(bool withLinalg) {
  OpPassManager steps(ModuleOp::getOperationName());
  if (withLinalg)
    steps.addPass(createConvertLinalgToLoopsPass());
  steps.addPass(memref::createExpandStridedMetadataPass());
  steps.addPass(createLowerAffinePass());
  steps.addPass(createSCFToControlFlowPass());
  steps.addPass(createConvertToLLVMPass());
  steps.addPass(createReconcileUnrealizedCastsPass());
  return steps;
}

struct LowerToLLVMPass : impl::LowerToLLVMPassBase<LowerToLLVMPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<vector::VectorDialect>();
    upstreamConversions(/*withLinalg=*/true).getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    AbiLowering abi(module);
    if (failed(forEachFunction(module, [&](func::FuncOp function) { return abi.lower(function); })))
      return signalPassFailure();
    for (MeshOp mesh : llvm::make_early_inc_range(module.getOps<MeshOp>()))
      mesh.erase();
    module->removeAttr(attr::sites);
    for (StringRef name : {attr::plannedBytes, attr::windowBytes, attr::clearedBytes})
      module->removeAttr(name);
    module->removeAttr(attr::groups);
    module->removeAttr(attr::reshards);
    expandArithmetic(module);
    // A pass with nothing to do still visits and verifies every op of every loop.
    const bool withBrainFloats = hasBrainFloats(module);
    auto found = [](linalg::LinalgOp) { return WalkResult::interrupt(); };
    OpPassManager emulation = brainFloatEmulation();
    OpPassManager steps = upstreamConversions(module.walk(found).wasInterrupted());
    if (failed(callLibm(module)) || (withBrainFloats && failed(runPipeline(emulation, module))))
      return signalPassFailure();
    expandConversionsAndDivisions(module);
    if (failed(runPipeline(steps, module)))
      return signalPassFailure();
    loadTruthsAsBytes(module);
    if (withBrainFloats)
      holdBrainFloatsAsIntegers(module);
  }
};

} // namespace
} // namespace shardroute
