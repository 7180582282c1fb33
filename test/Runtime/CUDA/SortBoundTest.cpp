// The real CUB asks for no more memory than the compiler plans. Its host code works that out from
// the GPU's architecture alone, so this file answers the few questions that it puts to the runtime.

#include "Kernels/Common/PrefixSum.h"
#include "Kernels/Common/StableSort.h"
#include "Kernels/Sums/Scratch.h"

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

/// Calls `body` with counts of every magnitude, on every architecture.
template <typename Body>
void forEachCount(Body body) {
  for (currentDevice = 0; currentDevice < std::ssize(architectures); ++currentDevice) {
    for (int64_t count = 1; count < int64_t{1} << 36; count += count / 8 + 1) {
      SCOPED_TRACE(testing::Message() << count << " slots on sm_" << architectures[currentDevice]);
      body(count);
    }
  }
}

TEST(Cub, ASortAsksForNoMoreThanIsPlannedOnAnyArchitecture) {
  forEachCount([](int64_t count) {
    for (int64_t rows : {int64_t{1}, int64_t{INT32_MAX}, int64_t{INT64_MAX}}) {
      const int64_t keyBytes = std::max(rows, count) <= INT32_MAX ? 4 : 8;
      size_t needed = 0;
      ASSERT_EQ(stableSort(nullptr, {count, keyBytes, keyBitsOf(rows)}, nullptr, needed),
                cudaSuccess);
      EXPECT_GT(needed, 0U);
      EXPECT_LE(needed, static_cast<size_t>(sortWorkBytes(count, keyBytes)));
    }
  });
}

TEST(Cub, NorDoesAScan) {
  forEachCount([](int64_t count) {
    size_t needed = 0;
    ASSERT_EQ(prefixSum(nullptr, count, nullptr, nullptr, needed), cudaSuccess);
    EXPECT_GT(needed, 0U);
    EXPECT_LE(needed, static_cast<size_t>(scanWorkBytes(count)));
    EXPECT_LE(scanWorkBytes(count), sortWorkBytes(count, 4));
  });
}

} // namespace
} // namespace shardroute::runtime::cuda
