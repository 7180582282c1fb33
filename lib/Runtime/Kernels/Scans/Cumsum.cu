// Long lines are cut into chunks, whose totals are summed in the same way. CUB's scan would be one
// launch, but the order of its float sums differs from run to run.

#include "Kernels/Common/Arithmetic.cuh"
#include "Kernels/Scans/Scratch.h"

namespace shardroute::runtime::cuda {
namespace {

/// A thread walks each packet of each chunk. Without `sums`, it leaves the chunk's total. With
/// them, it starts from the running total of the chunks before. `sums` may be the input.
template <typename Math>
__global__ void sumChunks(CumsumParams params, Space chunks, int64_t length,
                          const typename Math::Stored *input, typename Math::Wide *totals,
                          typename Math::Stored *sums) {
  if (threadNumber() >= chunks.size)
    return;
  const Space::Point at = chunks.at(threadNumber());
  typename Math::Wide total =
      sums && at.line > 0 ? totals[threadNumber() - chunks.columns] : Math::identity();
  const int64_t first = at.line * length;
  for (int64_t step = first; step < first + length && step < params.extent; ++step) {
    const int64_t row = params.reverse ? params.extent - 1 - step : step;
    const int64_t place = (at.outer * params.extent + row) * chunks.columns + at.column;
    total = Math::add(total, Math::widen(input[place]));
    if (sums)
      sums[place] = Math::narrow(total);
  }
  if (!sums)
    totals[threadNumber()] = total;
}

ElementType totalsType(ElementType type, bool widenF32) {
  if (type == ElementType::F16 || type == ElementType::BF16)
    return ElementType::F32;
  return type == ElementType::F32 && widenF32 ? ElementType::F64 : type;
}

cudaError_t sumLines(cudaStream_t stream, const CumsumParams &params, bool widenF32,
                     const void *input, void *sums, void *totals) {
  const CumsumScratch layout(params.outer * params.inner, params.extent);
  const bool isChunked = layout.chunks > 1;
  const int64_t alignment =
      isChunked ? 1 : commonAlignment(input, sums, params.inner * byteWidth(params.type));
  auto pass = [&](void *target) {
    return withArithmetic(params.type, widenF32, alignment, [&](auto math) {
      using Math = decltype(math);
      const Space chunks(params.outer, layout.chunks, params.inner / Math::lanes);
      return launch(stream, chunks.size, sumChunks<Math>, params, chunks,
                    isChunked ? CumsumScratch::chunkElements : params.extent, input,
                    isChunked ? totals : nullptr, target);
    });
  };
  if (isChunked) {
    SHARDROUTE_TRY_CUDA(pass(nullptr));
    const CumsumParams above{params.outer, layout.chunks, params.inner,
                             totalsType(params.type, widenF32)};
    SHARDROUTE_TRY_CUDA(sumLines(stream, above, /*widenF32=*/false, totals, totals,
                                 static_cast<std::byte *>(totals) + layout.nextLevel));
  }
  return pass(sums);
}

} // namespace

cudaError_t cumsum(cudaStream_t stream, const CumsumParams &params, const void *input, void *sums,
                   void *scratch) {
  return params.extent == 0 ? cudaSuccess
                            : sumLines(stream, params, /*widenF32=*/true, input, sums, scratch);
}

} // namespace shardroute::runtime::cuda
