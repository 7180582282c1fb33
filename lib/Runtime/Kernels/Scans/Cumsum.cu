#include "Kernels/Common/Arithmetic.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// A thread walks each packet of lines, so the bits are those of the CPU.
template <typename Math>
__global__ void sumLines(CumsumParams params, Space lines,
                         const typename Math::Stored *__restrict__ input,
                         typename Math::Stored *__restrict__ sums) {
  if (threadNumber() >= lines.size)
    return;
  const Space::Point at = lines.at(threadNumber());
  typename Math::Wide total = Math::identity();
  for (int64_t step = 0; step < params.extent; ++step) {
    const int64_t row = params.reverse ? params.extent - 1 - step : step;
    const int64_t place = (at.outer * params.extent + row) * lines.columns + at.column;
    total = Math::add(total, Math::widen(input[place]));
    sums[place] = Math::narrow(total);
  }
}

} // namespace

cudaError_t cumsum(cudaStream_t stream, const CumsumParams &params, const void *input, void *sums) {
  if (params.extent == 0)
    return cudaSuccess;
  const int64_t alignment = commonAlignment(input, sums, params.inner * byteWidth(params.type));
  return withArithmetic(params.type, /*widenF32=*/true, alignment, [&](auto math) {
    using Math = decltype(math);
    const Space lines(params.outer, 1, params.inner / Math::lanes);
    return launch(stream, lines.size, sumLines<Math>, params, lines, input, sums);
  });
}

} // namespace shardroute::runtime::cuda
