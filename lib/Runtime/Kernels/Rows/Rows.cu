// Moving rows between a table and a list: `take`, its inverse `put`, and `merge`. Rows move as
// bits, in the widest unit that their size and addresses allow.

#include "Kernels/Common/Slots.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// A row's load waits for its slot's, so a thread keeps several on their way at once.
constexpr int unitsPerThread = 4;

/// The number, within the list, of this thread's unit for a step. In each step, a block covers
/// one contiguous stretch.
__device__ int64_t unitNumber(int step) {
  return (int64_t{blockIdx.x} * unitsPerThread + step) * blockThreads + threadIdx.x;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is host code.

/// Where this thread's units lie in the table, or -1 for those whose slots name nothing.
template <typename Slot>
__device__ void findPlaces(const RowsParams &params, const Space &units, const Slot *slots,
                           int64_t (&places)[unitsPerThread]) {
  const int64_t present = params.rows - params.absentFront - params.absentBack;
  Space::Point points[unitsPerThread];
  Slot named[unitsPerThread];
  // Without a branch, so that no load waits for the one before it.
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step) {
    points[step] = units.at(unitNumber(step) < units.size ? unitNumber(step) : 0);
    if (params.listByEntry)
      points[step] = {points[step].line, points[step].outer, points[step].column};
    named[step] = slots[points[step].line];
  }
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step) {
    const Space::Point at = points[step];
    const int64_t row = rowOfSlot(named[step], params.rows, params.wrap) - params.absentFront;
    const int64_t whole = at.outer * present + row;
    const int64_t line = params.perEntry ? whole * params.count + at.line : whole;
    places[step] = row >= 0 && row < present && unitNumber(step) < units.size
                       ? line * units.columns + at.column
                       : -1;
  }
}

template <typename Unit, typename Slot>
__global__ void takeRows(RowsParams params, Space units, const Unit *__restrict__ table,
                         const Slot *__restrict__ slots, Unit *__restrict__ list) {
  int64_t places[unitsPerThread];
  Unit values[unitsPerThread];
  findPlaces(params, units, slots, places);
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    values[step] = places[step] >= 0 ? table[places[step]] : Unit{};
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    if (places[step] >= 0 || (params.zeroFiller && unitNumber(step) < units.size))
      list[unitNumber(step)] = values[step];
}

template <typename Unit, typename Slot>
__global__ void putRows(RowsParams params, Space units, const Unit *__restrict__ list,
                        const Slot *__restrict__ slots, Unit *__restrict__ table) {
  int64_t places[unitsPerThread];
  Unit values[unitsPerThread];
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    values[step] = unitNumber(step) < units.size ? list[unitNumber(step)] : Unit{};
  findPlaces(params, units, slots, places);
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    if (places[step] >= 0)
      table[places[step]] = values[step];
}

template <typename Unit>
__global__ void mergeRows(MergeParams params, Space units, const Unit *__restrict__ table,
                          const Unit *__restrict__ fetched, const void *__restrict__ places,
                          Unit *__restrict__ list) {
  Space::Point points[unitsPerThread];
  int64_t named[unitsPerThread];
  Unit values[unitsPerThread];
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step) {
    points[step] = units.at(unitNumber(step) < units.size ? unitNumber(step) : 0);
    named[step] = loadInteger(places, params.slotBytes, points[step].line);
  }
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step) {
    const Space::Point at = points[step];
    const int64_t thing = rowOfSlot(named[step], params.rows + params.room, params.wrap);
    const bool isOwn = thing < params.rows;
    const int64_t line =
        isOwn ? at.outer * params.rows + thing : (thing - params.rows) * params.outer + at.outer;
    values[step] =
        thing >= 0 ? (isOwn ? table : fetched)[line * units.columns + at.column] : Unit{};
  }
#pragma unroll
  for (int step = 0; step < unitsPerThread; ++step)
    if (unitNumber(step) < units.size)
      list[unitNumber(step)] = values[step];
}

// NOLINTEND(modernize-avoid-c-arrays)

int64_t threadsFor(const Space &units) {
  return (units.size + unitsPerThread - 1) / unitsPerThread;
}

/// `kernelFor(unit, slot)` is the kernel for those two types.
template <typename KernelFor>
cudaError_t moveRows(cudaStream_t stream, const RowsParams &params, const void *from,
                     const void *slots, void *to, KernelFor kernelFor) {
  int64_t bytes = commonAlignment(from, to, params.rowBytes);
  Space units = params.listByEntry ? Space(params.count, params.outer, params.rowBytes / bytes)
                                   : Space(params.outer, params.count, params.rowBytes / bytes);
  return withUnit(bytes, [&](auto unit) {
    auto launchFor = [&](auto slot) {
      return launch(stream, threadsFor(units), kernelFor(unit, slot), params, units, from, slots,
                    to);
    };
    return params.slotBytes == 4 ? launchFor(int32_t{}) : launchFor(int64_t{});
  });
}

} // namespace

cudaError_t take(cudaStream_t stream, const RowsParams &params, const void *table,
                 const void *slots, void *list) {
  return moveRows(stream, params, table, slots, list,
                  [](auto unit, auto slot) { return &takeRows<decltype(unit), decltype(slot)>; });
}

cudaError_t put(cudaStream_t stream, const RowsParams &params, const void *list, const void *slots,
                void *table) {
  return moveRows(stream, params, list, slots, table,
                  [](auto unit, auto slot) { return &putRows<decltype(unit), decltype(slot)>; });
}

cudaError_t merge(cudaStream_t stream, const MergeParams &params, const void *table,
                  const void *fetched, const void *places, void *list) {
  int64_t bytes = commonAlignment(table, fetched, list, params.rowBytes);
  Space units(params.outer, params.count, params.rowBytes / bytes);
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, threadsFor(units), mergeRows<decltype(unit)>, params, units, table,
                  fetched, places, list);
  });
}

} // namespace shardroute::runtime::cuda
