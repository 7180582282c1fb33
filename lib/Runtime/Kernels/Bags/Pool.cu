// Pooling rows as they are read, and its adjoint as a segmented sum.

#include "Kernels/Bags/Bags.cuh"
#include "Kernels/Bags/Scratch.h"
#include "Kernels/Sums/Destination.cuh"
#include "Kernels/Sums/SegmentedSum.cuh"

#include <cmath>

namespace shardroute::runtime::cuda {
namespace {

template <typename Math>
__device__ typename Math::Wide scaled(typename Math::Wide packet,
                                      typename Math::Scalar::Wide factor) {
  for (int lane = 0; lane < Math::lanes; ++lane)
    packet.lanes[lane] *= factor;
  return packet;
}

template <typename Math>
__device__ typename Math::Wide largerLanes(typename Math::Wide a, typename Math::Wide b) {
  for (int lane = 0; lane < Math::lanes; ++lane)
    a.lanes[lane] = larger(a.lanes[lane], b.lanes[lane]);
  return a;
}

/// Has a thread for each packet of each bag or, without `pooled`, of each chunk. If `chunk` is
/// zero, there are none.
template <typename Math>
__global__ void poolBags(PoolParams params, Space work, int64_t chunk,
                         const typename Math::Stored *__restrict__ table,
                         const void *__restrict__ index, const void *__restrict__ bounds,
                         const typename Math::Scalar::Stored *__restrict__ weights,
                         typename Math::Wide *chunkRows, int64_t *chunkCounts,
                         typename Math::Stored *__restrict__ pooled) {
  using Number = typename Math::Scalar::Wide;
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const Bags bags{params.bags, index, bounds};
  const bool isMax = params.pooling == Pooling::Max;
  typename Math::Wide total;
  for (int lane = 0; lane < Math::lanes; ++lane)
    total.lanes[lane] = isMax ? -INFINITY : 0;
  int64_t asked = 0;
  auto combine = [&](typename Math::Wide term) {
    total = isMax ? largerLanes<Math>(total, term) : Math::add(total, term);
  };
  auto poolEntries = [&](int64_t begin, int64_t end) {
#pragma unroll 4
    for (int64_t entry = begin; entry < end; ++entry) {
      asked += bags.isAsked(bags.position(entry));
      const int64_t row = bags.rowOf(entry, params.firstRow, params.rows);
      if (row < 0)
        continue;
      const auto term =
          Math::widen(table[(params.gathered ? entry : row) * work.columns + at.column]);
      combine(params.weighted ? scaled<Math>(term, static_cast<Number>(weights[entry])) : term);
    }
  };

  if (!pooled) {
    const int64_t first = at.line * chunk, bag = bags.bagOf(first);
    if (bag < 0 || bags.entriesOf(bag).end < first + chunk)
      return;
    poolEntries(first, first + chunk);
    chunkRows[threadNumber()] = total;
    if (at.column == 0)
      chunkCounts[at.line] = asked;
    return;
  }
  auto [entry, end] = bags.entriesOf(at.line);
  if (const int64_t first = chunk ? (entry + chunk - 1) & -chunk : end;
      chunk && first + chunk <= end) {
    poolEntries(entry, first);
    for (entry = first; entry + chunk <= end; entry += chunk) {
      combine(chunkRows[entry / chunk * work.columns + at.column]);
      asked += chunkCounts[entry / chunk];
    }
  }
  poolEntries(entry, end);
  if (asked == 0)
    total = {};
  if (params.pooling == Pooling::Mean && asked > 0)
    for (int lane = 0; lane < Math::lanes; ++lane)
      total.lanes[lane] /= static_cast<Number>(asked);
  if (params.subtotals)
    Math::storeWide(pooled, threadNumber(), total);
  else
    pooled[threadNumber()] = Math::narrow(total);
}

/// One column of the addends: each entry's is its bag's row, scaled.
template <typename Math>
struct BagAddends {
  using Number = typename Math::Scalar::Wide;

  __device__ typename Math::Wide at(int64_t entry) const {
    const int64_t bag = loadInteger(bags, slotBytes, entry);
    const typename Math::Wide row = Math::widen(column[bag * pitch]);
    if (weights)
      return scaled<Math>(row, static_cast<Number>(weights[entry]));
    return counts ? scaled<Math>(row, 1 / static_cast<Number>(counts[bag])) : row;
  }

  const typename Math::Stored *column;
  int64_t pitch;
  const void *bags;
  int64_t slotBytes;
  const typename Math::Scalar::Stored *weights;
  const int64_t *counts;
};

/// Without a table, fills the level above `below`. With one, is like `accumulate`'s kernel.
template <typename Math>
__global__ void sumBagAddends(AccumulateParams params, int64_t nodes, Level below, Space work,
                              const typename Math::Stored *__restrict__ list,
                              const void *__restrict__ bags,
                              const typename Math::Scalar::Stored *__restrict__ weights,
                              const int64_t *__restrict__ counts, const void *__restrict__ order,
                              typename Math::Wide *subtotals, Destination to) {
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const ColumnOf<Math, BagAddends<Math>> column(
      params, nodes, at, {list + at.column, work.columns, bags, params.slotBytes, weights, counts},
      order, subtotals);
  if (!to.table)
    return column.sumNode(below, at.line);
  if (const int64_t row = column.rowHeadedBy(at.line); row >= 0) {
    const int64_t packet = row * work.columns + at.column;
    to.finish<Math>(packet, column.addSegment(to.start<Math>(params, packet), at.line, row));
  }
}

} // namespace

cudaError_t pool(cudaStream_t stream, const PoolParams &params, const void *table, BagInputs inputs,
                 void *pooled) {
  return poolLong(stream, params, table, inputs, pooled, nullptr);
}

cudaError_t poolLong(cudaStream_t stream, const PoolParams &params, const void *table,
                     BagInputs inputs, void *pooled, std::byte *scratch) {
  const LongBagsScratch layout(params);
  void *rows = scratch ? scratch + layout.rows : nullptr;
  void *counts = scratch ? scratch + layout.counts : nullptr;
  const int64_t alignment = commonAlignment(table, pooled, params.width * byteWidth(params.type));
  return withFloats(params, alignment, [&](auto math) {
    using Math = decltype(math);
    auto poolInto = [&](int64_t lines, void *target) {
      const Space work(1, lines, params.width / Math::lanes);
      return launch(stream, work.size, poolBags<Math>, params, work,
                    scratch ? layout.chunkEntries : 0, table, inputs.index, inputs.bounds,
                    inputs.weights, rows, counts, target);
    };
    SHARDROUTE_TRY_CUDA(poolInto(scratch ? layout.chunks : 0, nullptr));
    return poolInto(params.bags.count, pooled);
  });
}

cudaError_t unpool(cudaStream_t stream, const UnpoolParams &params, const void *list,
                   BagInputs inputs, SumTarget target, std::byte *scratch) {
  const Destination destination(target);
  const UnpoolScratch layout(kDLCUDA, params);
  const PoolParams &pool = params.pool;
  void *rows = scratch + layout.slots, *bags = scratch + layout.bags,
       *order = scratch + layout.order;
  void *counts = scratch + layout.scales, *subtotals = scratch + layout.work;
  SHARDROUTE_TRY_CUDA(listEntries(stream, pool, inputs, layout.sort.slotBytes, rows, bags, counts));
  SHARDROUTE_TRY_CUDA(sort(stream, layout.sort, rows, order, subtotals));
  const int64_t bytes = byteWidth(layout.sum.type), count = layout.sum.count;
  if (layout.sum.fresh)
    SHARDROUTE_TRY_CUDA(fill(stream,
                             {layout.sum.rows * layout.sum.width, bytes, layout.sum.freshBits},
                             destination.table));
  if (layout.sum.rows == 0)
    return cudaSuccess;
  return withFloats(
      pool, commonAlignment(list, destination.alignment(), layout.sum.width * bytes),
      [&](auto math) {
        using Math = decltype(math);
        auto sum = [&](Level below, int64_t lines, const Destination &to) {
          const Space work(1, lines, layout.sum.width / Math::lanes);
          return launch(stream, work.size, sumBagAddends<Math>, layout.sum, subtotalNodes(count),
                        below, work, list, bags, pool.weighted ? inputs.weights : nullptr,
                        pool.pooling == Pooling::Mean ? counts : nullptr, order, subtotals, to);
        };
        for (Level below; below.above(count).span() <= count; below = below.above(count))
          SHARDROUTE_TRY_CUDA(sum(below, count >> below.above(count).bits, {}));
        return sum({}, count, destination);
      });
}

} // namespace shardroute::runtime::cuda
