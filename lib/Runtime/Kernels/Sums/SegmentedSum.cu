#include "Kernels/Sums/SegmentedSum.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Fills the level above `below`, with a thread for each packet of each node.
template <typename Math>
__global__ void sumNodes(AccumulateParams params, int64_t nodes, Level below, Space work,
                         const typename Math::Stored *__restrict__ list,
                         const typename Math::Stored *__restrict__ units,
                         const void *__restrict__ terms, const void *__restrict__ order,
                         typename Math::Wide *subtotals) {
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  Column<Math>(params, nodes, at, list, units, terms, order, subtotals).sumNode(below, at.line);
}

} // namespace

cudaError_t sumRuns(cudaStream_t stream, const AccumulateParams &params, int64_t alignment,
                    const void *list, ReceivedUnits received, const void *order, void *scratch) {
  const int64_t count = params.count;
  return withArithmetic(params.type, params.widenF32, alignment, [&](auto math) {
    using Math = decltype(math);
    for (Level below; below.above(count).span() <= count; below = below.above(count)) {
      Space work(params.outer, count >> below.above(count).bits, params.width / Math::lanes);
      SHARDROUTE_TRY_CUDA(launch(stream, work.size, sumNodes<Math>, params, subtotalNodes(count),
                                 below, work, list, received.units, received.terms, order,
                                 scratch));
    }
    return cudaSuccess;
  });
}

} // namespace shardroute::runtime::cuda
