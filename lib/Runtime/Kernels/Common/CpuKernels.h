// The CPU's kernels, for each instruction set.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

namespace shardroute::runtime::cpu {

std::unique_ptr<ProductKernels> makeProductKernels();

// The caller owns what these give. They make no smart pointer; see Cpu.h.
namespace portable {
Kernels *makeKernels(std::unique_ptr<ProductKernels> &products);
} // namespace portable
namespace avx2 {
Kernels *makeKernels(std::unique_ptr<ProductKernels> &products);
} // namespace avx2

} // namespace shardroute::runtime::cpu
