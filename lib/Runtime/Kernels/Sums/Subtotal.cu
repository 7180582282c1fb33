// Summing the addends for each request before they travel.

#include "Kernels/Sums/SegmentedSum.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Writes one packet of a request's sum. `unit` is the request's entry in `units`.
template <typename Math>
__device__ void writeSum(typename Math::Stored *output, int64_t unitPackets, int64_t unit,
                         int64_t packet, typename Math::Wide sum) {
  if (unit < 0)
    Math::storeWide(output + ~unit * unitPackets, packet, sum);
  else
    output[unit * unitPackets + packet] = Math::narrow(sum);
}

/// Has a thread for each packet of each entry, of which those that head a segment do its sum. After
/// them comes a thread for each request, which writes the identity if no entry names it. That is
/// rare, so the search is not repeated for each packet.
template <typename Math>
__global__ void sumIntoUnits(AccumulateParams params, int64_t nodes, Space work,
                             const typename Math::Stored *__restrict__ list,
                             const void *__restrict__ order, const void *__restrict__ units,
                             typename Math::Wide *subtotals,
                             typename Math::Stored *__restrict__ output) {
  const int64_t filler = fillerOf(params.slotBytes), unitPackets = params.outer * work.columns;
  auto unitOf = [&](int64_t request) {
    return request >= 0 && request < params.rows ? loadInteger(units, params.slotBytes, request)
                                                 : filler;
  };
  if (threadNumber() < work.size) {
    const Space::Point at = work.at(threadNumber());
    const Column<Math> column(params, nodes, at, list, nullptr, nullptr, order, subtotals);
    const int64_t request = column.rowHeadedBy(at.line), unit = unitOf(request);
    if (unit != filler)
      writeSum<Math>(output, unitPackets, unit, at.outer * work.columns + at.column,
                     column.addSegment(Math::identity(selectionOf(params)), at.line, request));
    return;
  }
  const SortedRows requests{order, params.slotBytes, params.count};
  const int64_t request = threadNumber() - work.size, unit = unitOf(request);
  if (unit != filler && requests.at(requests.find(request)) != request)
    for (int64_t packet = 0; packet < unitPackets; ++packet)
      writeSum<Math>(output, unitPackets, unit, packet, Math::identity(selectionOf(params)));
}

} // namespace

cudaError_t subtotal(cudaStream_t stream, const AccumulateParams &params, const void *list,
                     const void *order, const void *units, void *output, void *scratch) {
  const int64_t alignment = commonAlignment(list, output, params.width * byteWidth(params.type));
  SHARDROUTE_TRY_CUDA(sumRuns(stream, params, alignment, list, {}, order, scratch));
  return withArithmetic(params.type, params.widenF32, alignment, [&](auto math) {
    using Math = decltype(math);
    Space work(params.outer, params.count, params.width / Math::lanes);
    return launch(stream, work.size + params.rows, sumIntoUnits<Math>, params,
                  subtotalNodes(params.count), work, list, order, units, scratch, output);
  });
}

} // namespace shardroute::runtime::cuda
