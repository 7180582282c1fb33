// Scatter-add as a segmented sum into the rows of a table.

#include "Kernels/Sums/Destination.cuh"
#include "Kernels/Sums/SegmentedSum.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Has a thread for each packet of each entry, of which those that head a segment do its sum.
template <typename Math>
__global__ void sumIntoRows(AccumulateParams params, int64_t nodes, Space work,
                            const typename Math::Stored *__restrict__ list,
                            const typename Math::Stored *__restrict__ units,
                            const void *__restrict__ terms, const void *__restrict__ order,
                            typename Math::Wide *subtotals, Destination to) {
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const Column<Math> column(params, nodes, at, list, units, terms, order, subtotals);
  const int64_t row = column.rowHeadedBy(at.line);
  if (row < 0 || row >= params.rows)
    return;
  const int64_t packet = (at.outer * params.rows + row) * work.columns + at.column;
  to.finish<Math>(packet, column.addSegment(to.start<Math>(params, packet), at.line, row));
}

} // namespace

cudaError_t accumulate(cudaStream_t stream, const AccumulateParams &params, const void *list,
                       ReceivedUnits received, const void *order, SumTarget target, void *scratch) {
  const Destination to(target);
  const int64_t bytes = byteWidth(params.type);
  if (params.fresh)
    SHARDROUTE_TRY_CUDA(fill(
        stream, {params.outer * params.rows * params.width, bytes, params.freshBits}, to.table));
  const int64_t alignment =
      commonAlignment(list, received.units, to.alignment(), params.width * bytes);
  SHARDROUTE_TRY_CUDA(sumRuns(stream, params, alignment, list, received, order, scratch));
  return withArithmetic(params.type, params.widenF32, alignment, [&](auto math) {
    using Math = decltype(math);
    Space work(params.outer, params.count, params.width / Math::lanes);
    return launch(stream, work.size, sumIntoRows<Math>, params, subtotalNodes(params.count), work,
                  list, received.units, received.terms, order, scratch, to);
  });
}

} // namespace shardroute::runtime::cuda
