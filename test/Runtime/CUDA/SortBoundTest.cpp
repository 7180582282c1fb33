// The real CUB asks for no more memory than the compiler plans. Its host code works that out from
// the GPU's architecture alone, so this file answers the few questions that it puts to the runtime.

#include "Kernels/Common/CudaKernels.h"
#include "Kernels/Sums/Scratch.h"

#include <gtest/gtest.h>

#include <array>
#include <type_traits>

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

template <typename Params>
void expectWithinPlan(cudaError_t (*query)(Params, size_t &), std::type_identity_t<Params> params,
                      int64_t planned) {
  size_t needed = 0;
  ASSERT_EQ(query(params, needed), cudaSuccess);
  EXPECT_GT(needed, 0U);
  EXPECT_LE(needed, static_cast<size_t>(planned));
}

TEST(SortScratch, CoversWhatCubAsksForOnEveryArchitecture) {
  forEachCount([](int64_t count) {
    for (SortParams params : {SortParams{count, INT64_MAX, 8, 0}, {count, INT32_MAX, 4, 0}})
      if (count <= params.rows)
        expectWithinPlan(sortWorkBytes, params, SortScratch(params).workBytes);
  });
}

TEST(BucketScratch, CoversWhatCubAsksForOnEveryArchitecture) {
  forEachCount([](int64_t count) {
    for (int64_t extent : {int64_t{1}, int64_t{INT32_MAX}, int64_t{INT64_MAX}}) {
      const BucketParams params{{count, 8, 8, extent}, 2, 0};
      expectWithinPlan(bucketWorkBytes, params, BucketScratch(params).workBytes);
    }
  });
}

TEST(ExpandScratch, CoversWhatCubAsksForOnEveryArchitecture) {
  forEachCount([](int64_t count) {
    expectWithinPlan(expandWorkBytes, count, ExpandScratch(count).workBytes);
  });
}

} // namespace
} // namespace shardroute::runtime::cuda
