// The GPU's kernels. Each function enqueues on `stream`, whose GPU must be current, and does
// nothing else.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

#include <cuda_runtime_api.h>

namespace shardroute::runtime::cuda {

class CudaDevice;

#define GET_CUDA_KERNELS
#include "shardroute/Runtime/Generated.inc"

std::unique_ptr<ProductKernels> makeProductKernels(CudaDevice &device);

void giveKernels(CudaDevice &device);

} // namespace shardroute::runtime::cuda
