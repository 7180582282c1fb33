#include "GPU/Ptx.h"
#include "LLVM/ExpandArithmetic.h"

#include <mlir/Conversion/AffineToStandard/AffineToStandard.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Arith/Transforms/Passes.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Transforms/DialectConversion.h>

using namespace mlir;

namespace shardroute {
namespace {

/// These have instructions that round as IEEE 754 says. libdevice's own square root does not.
LogicalResult lowerExactMath(gpu::GPUModuleOp kernels, const LLVMTypeConverter &types) {
  RewritePatternSet patterns(kernels.getContext());
  populateMathToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  ConversionTarget target(*kernels.getContext());
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return !isa<arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp, math::AbsIOp, math::CeilOp,
                math::CopySignOp, math::CountLeadingZerosOp, math::CountTrailingZerosOp,
                math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp, math::IsNaNOp,
                math::RoundEvenOp, math::RsqrtOp, math::SqrtOp, math::TruncOp>(op);
  });
  return applyPartialConversion(kernels, target, std::move(patterns));
}

/// No other math becomes an intrinsic, since LLVM ends the process on one that a GPU lacks.
LogicalResult lowerTheRest(gpu::GPUModuleOp kernels, const LLVMTypeConverter &types) {
  RewritePatternSet patterns(kernels.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/2);
  ConversionTarget target(*kernels.getContext());
  target.addLegalDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  target.addLegalOp<gpu::GPUModuleOp, UnrealizedConversionCastOp>();
  return applyFullConversion(kernels, target, std::move(patterns));
}

} // namespace

LogicalResult lowerToNVVM(gpu::GPUModuleOp kernels) {
  expandArithmetic(kernels);
  LowerToLLVMOptions options(kernels.getContext());
  options.useBarePtrCallConv = true;
  LLVMTypeConverter types(kernels.getContext(), options);
  if (failed(lowerExactMath(kernels, types)) || failed(lowerTheRest(kernels, types)))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  kernels.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  loadTruthsAsBytes(kernels);
  return success();
}

} // namespace shardroute
