// Kernels divide numbers that are too large for a test to launch.

#include "Device/CUDA/Launch.cuh"

#include <gtest/gtest.h>

namespace shardroute::runtime::cuda {
namespace {

void expectExact(int64_t divisor) {
  const int64_t lastMultiple = INT64_MAX / divisor * divisor;
  for (int64_t number : {int64_t{0}, divisor - 1, divisor, lastMultiple - 1, lastMultiple,
                         int64_t{UINT32_MAX}, int64_t{INT64_MAX}}) {
    Divisor::Result result = Divisor(divisor).divide(number);
    EXPECT_EQ(result.quotient, number / divisor) << number << " / " << divisor;
    EXPECT_EQ(result.remainder, number % divisor) << number << " % " << divisor;
  }
}

TEST(Divisor, IsExactUpToTheLargestNumber) {
  for (int64_t divisor = 1; divisor < 1000; ++divisor)
    expectExact(divisor);
  for (int bits = 10; bits < 63; ++bits)
    for (int64_t nearby : {-1, 0, 1})
      expectExact((int64_t{1} << bits) + nearby);
}

} // namespace
} // namespace shardroute::runtime::cuda
