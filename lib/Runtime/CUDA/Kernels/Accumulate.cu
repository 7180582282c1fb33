// Scatter-add as a segmented sum over a sorted order, without atomics.
//
// The thread at the head of a row's segment adds up that segment. So that a hot row does not keep
// one thread busy for long, earlier kernels sum every aligned run of 16, 256, 4096... entries that
// lies within one segment, all in parallel. The head then takes the longest run at each step, which
// makes at most 30 steps for each level. The order of additions follows from the slots alone.

#include "CUDA/Kernels/Arithmetic.cuh"
#include "CUDA/ScratchLayout.h"

namespace shardroute::runtime::cuda {
namespace {

/// One level of the tree of subtotals. Level 0 is the entries themselves, and is not stored.
struct Level {
  /// A node covers 2^bits entries.
  int bits = 0;
  /// The nodes that are stored before this level's.
  int64_t firstNode = 0;

  __host__ __device__ int64_t span() const { return int64_t{1} << bits; }
  __host__ __device__ Level above(int64_t count) const {
    return {bits + subtotalFanInBits, bits == 0 ? 0 : firstNode + (count >> bits)};
  }
};

/// What one thread sees of the sum: one column of packets under one outer index.
template <typename Math>
class Column {
public:
  using Stored = typename Math::Stored;
  using Wide = typename Math::Wide;

  __device__ Column(const AccumulateParams &params, int64_t nodes, const Space::Point &at,
                    const Stored *list, const void *order, Wide *subtotals)
      : count(params.count), slotBytes(params.slotBytes), pitch(params.width / Math::lanes),
        list(list + at.outer * count * pitch + at.column), order(order), subtotals(subtotals),
        firstSubtotal(at.outer * nodes * pitch + at.column) {}

  /// The row at a place in the sorted order, or -1 past the live entries.
  __device__ int64_t rowAt(int64_t place) const {
    return place < count ? loadInteger(order, slotBytes, place) : -1;
  }

  /// Whether a node of `level` starts at `place`, which has `row`, and covers that row alone.
  __device__ bool isRun(Level level, int64_t place, int64_t row) const {
    return (place & (level.span() - 1)) == 0 && rowAt(place + level.span() - 1) == row;
  }

  __device__ Wide &subtotal(Level level, int64_t place) const {
    return subtotals[firstSubtotal + (level.firstNode + (place >> level.bits)) * pitch];
  }

  /// The sum of the run that starts at `place`.
  __device__ Wide term(Level level, int64_t place) const {
    if (level.bits > 0)
      return subtotal(level, place);
    return Math::widen(list[loadInteger(order, slotBytes, count + place) * pitch]);
  }

private:
  int64_t count, slotBytes, pitch;
  const Stored *list;
  const void *order;
  Wide *subtotals;
  int64_t firstSubtotal;
};

/// Fills the level above `below`, with a thread for each packet of each node.
template <typename Math>
__global__ void sumRuns(AccumulateParams params, int64_t nodes, Level below, Space work,
                        const typename Math::Stored *__restrict__ list,
                        const void *__restrict__ order, typename Math::Wide *subtotals) {
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const Column<Math> column(params, nodes, at, list, order, subtotals);
  const Level level = below.above(params.count);
  const int64_t place = at.line * level.span(), row = column.rowAt(place);
  if (row < 0 || !column.isRun(level, place, row))
    return;
  typename Math::Wide sum = column.term(below, place);
#pragma unroll 5
  for (int child = 1; child < subtotalFanIn; ++child)
    sum = Math::add(sum, column.term(below, place + child * below.span()));
  column.subtotal(level, place) = sum;
}

/// Has a thread for each packet of each entry, of which those that head a segment do its sum.
template <typename Math>
__global__ void sumSegments(AccumulateParams params, int64_t nodes, Space work,
                            const typename Math::Stored *__restrict__ list,
                            const void *__restrict__ order, typename Math::Wide *subtotals,
                            typename Math::Stored *__restrict__ table) {
  if (threadNumber() >= work.size)
    return;
  const Space::Point at = work.at(threadNumber());
  const Column<Math> column(params, nodes, at, list, order, subtotals);
  const int64_t row = column.rowAt(at.line);
  if (row < 0 || (at.line > 0 && column.rowAt(at.line - 1) == row))
    return;

  typename Math::Stored &target = table[(at.outer * params.rows + row) * work.columns + at.column];
  typename Math::Wide sum = Math::widen(target);
  int64_t place = at.line;
  do {
    Level level;
    while (column.isRun(level.above(params.count), place, row))
      level = level.above(params.count);
    sum = Math::add(sum, column.term(level, place));
    place += level.span();
  } while (column.rowAt(place) == row);
  target = Math::narrow(sum);
}

} // namespace

cudaError_t accumulate(cudaStream_t stream, const AccumulateParams &params, const void *list,
                       const void *order, void *table, void *scratch) {
  const int64_t alignment = commonAlignment(list, table, params.width * byteWidth(params.type));
  const int64_t nodes = subtotalNodes(params.count);
  return withArithmetic(params.type, params.widenF32, alignment, [&](auto math) {
    using Math = decltype(math);
    const int64_t packets = params.width / Math::lanes;
    for (Level below; below.above(params.count).span() <= params.count;
         below = below.above(params.count)) {
      Space work(params.outer, params.count >> below.above(params.count).bits, packets);
      SHARDROUTE_TRY_CUDA(launch(stream, work.size, sumRuns<Math>, params, nodes, below, work, list,
                                 order, scratch));
    }
    Space work(params.outer, params.count, packets);
    return launch(stream, work.size, sumSegments<Math>, params, nodes, work, list, order, scratch,
                  table);
  });
}

} // namespace shardroute::runtime::cuda
