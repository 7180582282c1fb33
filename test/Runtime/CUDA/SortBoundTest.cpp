// The real CUB asks for no more memory than the compiler plans. Its host code works that out from
// the GPU's architecture alone, so this file answers the few questions that it puts to the runtime.

#include "CUDA/Kernels.h"
#include "CUDA/ScratchLayout.h"

#include <gtest/gtest.h>

#include <array>

namespace {

/// CUB remembers the architecture of each device, so each has a device of its own.
constexpr std::array architectures = {80, 90, 100};
int currentDevice = 0;

} // namespace

cudaError_t cudaGetDeviceCount(int *count) {
  *count = architectures.size();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
  *device = currentDevice;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void * /*func*/) {
  attr->ptxVersion = architectures[currentDevice];
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

namespace shardroute::runtime::cuda {
namespace {

void expectWithinPlan(const SortParams &params) {
  size_t needed = 0;
  ASSERT_EQ(sortWorkBytes(params, needed), cudaSuccess);
  EXPECT_GT(needed, 0U);
  EXPECT_LE(needed, static_cast<size_t>(SortScratch(params).workBytes))
      << params.count << " slots of " << params.slotBytes << " bytes on sm_"
      << architectures[currentDevice];
}

TEST(SortScratch, CoversWhatCubAsksForOnEveryArchitecture) {
  for (currentDevice = 0; currentDevice < std::ssize(architectures); ++currentDevice) {
    for (int64_t count = 1; count < int64_t{1} << 36; count += count / 8 + 1) {
      expectWithinPlan({count, INT64_MAX, 8, 0});
      if (count <= INT32_MAX)
        expectWithinPlan({count, INT32_MAX, 4, 0});
    }
  }
}

} // namespace
} // namespace shardroute::runtime::cuda
