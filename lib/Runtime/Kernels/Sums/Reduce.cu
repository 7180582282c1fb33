// Combining the ranks' terms of a reduction.

#include "Kernels/Common/Arithmetic.cuh"

namespace shardroute::runtime::cuda {
namespace {

template <typename Scalar, typename Wide>
__device__ Wide combine(Reduction reduction, Wide a, Wide b) {
  if (reduction == Reduction::Sum)
    return Scalar::add(a, b);
  return reduction == Reduction::Max ? larger(a, b) : smaller(a, b);
}

template <typename Math>
__global__ void reduceTerms(ReduceParams params, const typename Math::Stored *__restrict__ terms,
                            typename Math::Stored *__restrict__ result) {
  const int64_t packet = threadNumber(), packets = params.count / Math::lanes;
  if (packet >= packets)
    return;
  auto load = [&](int64_t i) {
    return params.wideTerms ? Math::loadWide(terms, i) : Math::widen(terms[i]);
  };
  typename Math::Wide total = load(packet);
  for (int64_t term = 1; term < params.terms; ++term) {
    const typename Math::Wide next = load(term * packets + packet);
    for (int lane = 0; lane < Math::lanes; ++lane)
      total.lanes[lane] =
          combine<typename Math::Scalar>(params.reduction, total.lanes[lane], next.lanes[lane]);
  }
  if (params.wideResult)
    Math::storeWide(result, packet, total);
  else
    result[packet] = Math::narrow(total);
}

} // namespace

cudaError_t reduce(cudaStream_t stream, const ReduceParams &params, const void *terms,
                   void *result) {
  const int64_t alignment = commonAlignment(terms, result, params.count * byteWidth(params.type));
  return withArithmetic(params.type, /*widenF32=*/false, alignment, [&](auto math) {
    using Math = decltype(math);
    return launch(stream, params.count / Math::lanes, reduceTerms<Math>, params, terms, result);
  });
}

} // namespace shardroute::runtime::cuda
