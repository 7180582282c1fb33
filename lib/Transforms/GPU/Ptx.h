// From outlined kernels to the text that the driver loads.
#pragma once

#include <mlir/Dialect/GPU/IR/GPUDialect.h>

#include <string>

namespace shardroute {

/// Rewrites the kernels in the LLVM and NVVM dialects, with calls of libdevice for math.
llvm::LogicalResult lowerToNVVM(mlir::gpu::GPUModuleOp kernels);

/// Adds what `compileToPtx` needs.
void registerPtxTranslation(mlir::DialectRegistry &registry);

/// Takes lowered kernels. The result refers to nothing outside of it. An empty `libdevice` stands
/// for that of the CUDA toolkit, which is only read if a kernel needs it.
mlir::FailureOr<std::string> compileToPtx(mlir::gpu::GPUModuleOp kernels,
                                          llvm::StringRef libdevice);

} // namespace shardroute
