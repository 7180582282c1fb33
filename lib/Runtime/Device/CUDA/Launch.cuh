// Launching a kernel, and numbering its threads.
//
// A kernel numbers its work flat, with the contiguous dimension fastest, so neighbouring lanes
// touch neighbouring memory and no lane idles on a narrow row. Its threads never wait for each
// other. Device pointers are parameters of their own, or fields that their parameter's `pointers()`
// lists: the CUDA model checks them.
#pragma once

#include "Device/CUDA/Memory.h"

#include <cuda_runtime.h>

#include <bit>
#include <cstdint>

namespace shardroute::runtime::cuda {

inline constexpr int blockThreads = 256;

/// Runs `kernel` on at least `threads` threads.
template <typename... Params, typename... Args>
cudaError_t launch(cudaStream_t stream, int64_t threads, void (*kernel)(Params...), Args... args) {
  int64_t blocks = (threads + blockThreads - 1) / blockThreads;
  if (blocks == 0)
    return cudaSuccess;
  if (blocks > INT32_MAX)
    return cudaErrorInvalidConfiguration;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(blockThreads);
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, static_cast<Params>(args)...);
}

__device__ inline int64_t threadNumber() {
  return int64_t{blockIdx.x} * blockThreads + threadIdx.x;
}

/// Divides numbers below 2^63 by multiplying, since a GPU has no divider. See Granlund and
/// Montgomery, "Division by invariant integers using multiplication", theorem 4.2.
class Divisor {
public:
  explicit Divisor(int64_t divisor) : divisor(divisor) {
    if (divisor <= 1)
      return;
    shift = static_cast<int>(std::bit_width(static_cast<uint64_t>(divisor - 1))) - 1;
    multiplier = static_cast<uint64_t>(((__uint128_t{1} << (64 + shift)) + divisor - 1) / divisor);
  }

  struct Result {
    int64_t quotient, remainder;
  };
  __device__ Result divide(int64_t number) const {
    int64_t quotient =
        multiplier ? static_cast<int64_t>(__umul64hi(number, multiplier) >> shift) : number;
    return {quotient, number - quotient * divisor};
  }

private:
  int64_t divisor;
  uint64_t multiplier = 0;
  int shift = 0;
};

/// The flat numbering of an [outer, lines, columns] space.
struct Space {
  Space(int64_t outer, int64_t lines, int64_t columns)
      : size(outer * lines * columns), columns(columns), byLines(lines), byColumns(columns) {}

  struct Point {
    int64_t outer, line, column;
  };
  __device__ Point at(int64_t number) const {
    Divisor::Result inLine = byColumns.divide(number), inOuter = byLines.divide(inLine.quotient);
    return {inOuter.quotient, inOuter.remainder, inLine.remainder};
  }

  int64_t size, columns;
  Divisor byLines, byColumns;
};

inline constexpr int widestAccess = 16;

/// The largest power of two, up to `widestAccess`, that divides all these addresses and sizes.
template <typename... Values>
int64_t commonAlignment(Values... values) {
  return int64_t{1} << std::countr_zero((uint64_t{widestAccess} | ... | uint64_t(values)));
}

/// Calls `body` with a value of the type that moves `bytes` bytes in one access.
template <typename Body>
cudaError_t withUnit(int64_t bytes, Body body) {
  switch (bytes) {
  case 16:
    return body(uint4{});
  case 8:
    return body(uint64_t{});
  case 4:
    return body(uint32_t{});
  case 2:
    return body(uint16_t{});
  default:
    return body(uint8_t{});
  }
}

} // namespace shardroute::runtime::cuda

/// Returns the CUDA error from the enclosing function, if there is one.
#define SHARDROUTE_TRY_CUDA(expression)                                                            \
  do {                                                                                             \
    if (cudaError_t tried = (expression); tried != cudaSuccess)                                    \
      return tried;                                                                                \
  } while (false)
