// Moving rows between a table and a list: `take` and its inverse `put`. Rows move as bits, in the
// widest unit that their size and addresses allow.

#include "CUDA/Kernels/Common.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// A row's load waits for its slot's, so a thread keeps several on their way at once.
constexpr int unitsPerThread = 4;

/// The number, within the list, of this thread's unit for a step. In each step, a block covers
/// one contiguous stretch.
__device__ int64_t unitNumber(int step) {
  return (int64_t{blockIdx.x} * unitsPerThread + step) * blockThreads + threadIdx.x;
}

/// Where a unit of the list lies in the table, or -1 if its slot names nothing.
__device__ int64_t placeInTable(const RowsParams &params, const Space &units, const void *slots,
                                int64_t number) {
  if (number >= units.size)
    return -1;
  Space::Point at = units.at(number);
  int64_t row = rowOfSlot(loadInteger(slots, params.slotBytes, at.line), params.rows, params.wrap);
  if (row < 0)
    return -1;
  row += at.outer * params.rows;
  return (params.perEntry ? row * params.count + at.line : row) * units.columns + at.column;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is host code.

template <typename Unit>
__global__ void takeRows(RowsParams params, Space units, const Unit *__restrict__ table,
                         const void *__restrict__ slots, Unit *__restrict__ list) {
  int64_t places[unitsPerThread];
  Unit values[unitsPerThread];
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    places[step] = placeInTable(params, units, slots, unitNumber(step));
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    values[step] = places[step] >= 0 ? table[places[step]] : Unit{};
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    if (places[step] >= 0 || (params.zeroFiller && unitNumber(step) < units.size))
      list[unitNumber(step)] = values[step];
}

template <typename Unit>
__global__ void putRows(RowsParams params, Space units, const Unit *__restrict__ list,
                        const void *__restrict__ slots, Unit *__restrict__ table) {
  int64_t places[unitsPerThread];
  Unit values[unitsPerThread];
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step) {
    places[step] = placeInTable(params, units, slots, unitNumber(step));
    values[step] = unitNumber(step) < units.size ? list[unitNumber(step)] : Unit{};
  }
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    if (places[step] >= 0)
      table[places[step]] = values[step];
}

// NOLINTEND(modernize-avoid-c-arrays)

/// `kernelFor(unit)` is the kernel that moves such units.
template <typename KernelFor>
cudaError_t moveRows(cudaStream_t stream, const RowsParams &params, const void *from,
                     const void *slots, void *to, KernelFor kernelFor) {
  int64_t bytes = commonAlignment(from, to, params.rowBytes);
  Space units(params.outer, params.count, params.rowBytes / bytes);
  int64_t threads = (units.size + unitsPerThread - 1) / unitsPerThread;
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, threads, kernelFor(unit), params, units, from, slots, to);
  });
}

} // namespace

cudaError_t take(cudaStream_t stream, const RowsParams &params, const void *table,
                 const void *slots, void *list) {
  return moveRows(stream, params, table, slots, list,
                  [](auto unit) { return &takeRows<decltype(unit)>; });
}

cudaError_t put(cudaStream_t stream, const RowsParams &params, const void *list, const void *slots,
                void *table) {
  return moveRows(stream, params, list, slots, table,
                  [](auto unit) { return &putRows<decltype(unit)>; });
}

} // namespace shardroute::runtime::cuda
