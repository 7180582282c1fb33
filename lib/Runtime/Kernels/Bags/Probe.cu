// Each entry's row beside a row for its bag, as the gradients of weights and of a maximum need.

#include "Kernels/Bags/Bags.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Has a thread for each entry.
template <typename Math>
__global__ void findDots(PoolParams params, const typename Math::Stored *__restrict__ table,
                         const void *__restrict__ index, const void *__restrict__ bounds,
                         const typename Math::Stored *__restrict__ probes,
                         typename Math::Scalar::Wide *__restrict__ dots) {
  const int64_t entry = threadNumber(), packets = params.width / Math::lanes;
  if (entry >= params.bags.entries)
    return;
  const Bags bags{params.bags, index, bounds};
  const int64_t bag = bags.bagOf(entry), row = bags.rowOf(entry, params.firstRow, params.rows);
  typename Math::Scalar::Wide sum = 0;
  for (int64_t packet = 0; bag >= 0 && row >= 0 && packet < packets; ++packet) {
    const auto a = Math::widen(table[(params.gathered ? entry : row) * packets + packet]);
    const auto b = Math::widen(probes[bag * packets + packet]);
    for (int lane = 0; lane < Math::lanes; ++lane)
      sum += a.lanes[lane] * b.lanes[lane];
  }
  dots[entry] = sum;
}

/// Has a thread for each element of each bag's row.
template <typename Math>
__global__ void
findWinners(PoolParams params, Space work, const typename Math::Stored *__restrict__ table,
            const void *__restrict__ index, const void *__restrict__ bounds,
            const typename Math::Stored *__restrict__ probes, int64_t *__restrict__ winners) {
  using Wide = typename Math::Wide;
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const Bags bags{params.bags, index, bounds};
  const auto largest = static_cast<Wide>(probes[threadNumber()]);
  auto [entry, end] = bags.entriesOf(at.line);
  for (; entry < end; ++entry) {
    const int64_t row = bags.rowOf(entry, params.firstRow, params.rows);
    if (row < 0)
      continue;
    const auto value =
        static_cast<Wide>(table[(params.gathered ? entry : row) * work.columns + at.column]);
    if (value == largest || value != value) // NOLINT(misc-redundant-expression)
      break;
  }
  winners[threadNumber()] = entry < end ? entry % params.bags.rowEntries : params.bags.rowEntries;
}

} // namespace

cudaError_t probe(cudaStream_t stream, const PoolParams &params, const void *table,
                  BagInputs inputs, const void *probes, void *found) {
  const int64_t alignment = commonAlignment(table, probes, params.width * byteWidth(params.type));
  return withFloats(params, alignment, [&](auto math) {
    using Math = decltype(math);
    if (params.pooling != Pooling::Max)
      return launch(stream, params.bags.entries, findDots<Math>, params, table, inputs.index,
                    inputs.bounds, probes, found);
    const Space work(1, params.bags.count, params.width);
    return launch(stream, work.size, findWinners<typename Math::Scalar>, params, work, table,
                  inputs.index, inputs.bounds, probes, found);
  });
}

} // namespace shardroute::runtime::cuda
