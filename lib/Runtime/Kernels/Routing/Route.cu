// Routing: from positions to the slots of their owners, and from faults to the status word.

#include "Kernels/Common/Slots.cuh"

#include <algorithm>

namespace shardroute::runtime::cuda {
namespace {

/// The bounds of some owners. They travel as a kernel parameter, so they need no device memory and
/// a graph keeps a copy of its own.
struct OwnerChunk {
  static constexpr int capacity = 128;

  int32_t first, count;
  /// The owners in all chunks.
  int32_t total;
  int64_t bounds[capacity + 1]; // NOLINT(modernize-avoid-c-arrays): std::array is host code.
};

/// While routing runs, `found` holds the largest distance of a bad entry from the index's end,
/// which belongs to the first one and is never zero.
__device__ void markFault(RouteFaults::First &fault, int64_t distance) {
  auto *mark = reinterpret_cast<unsigned long long *>(&fault.found);
  auto mine = static_cast<unsigned long long>(distance);
  // Negative positions are routine under `getitem`, and must not queue up at one address.
  if (__ldcg(mark) < mine)
    atomicMax(mark, mine);
}

__global__ void routeToChunk(RouteParams params, const __grid_constant__ OwnerChunk chunk,
                             const void *__restrict__ index, void *__restrict__ requests,
                             int32_t *__restrict__ owners, RouteFaults *faults) {
  const int64_t entry = threadNumber();
  if (entry >= params.count)
    return;
  const int64_t position = loadInteger(index, params.indexBytes, entry);
  const bool asked = !params.hasIgnore || position != params.ignore;
  const int64_t row = asked ? rowOfSlot(position, params.extent, /*wrap=*/true) : -1;
  if (asked && chunk.first == 0) {
    if (row < 0 || position < 0)
      markFault(faults->plain, params.count - entry);
    if (row < 0)
      markFault(faults->wrapped, params.count - entry);
  }

  const int64_t filler = fillerOf(params.slotBytes);
  int32_t ownerSlot = INT32_MIN;
  for (int32_t i = 0; i < chunk.count; ++i) {
    const int32_t owner = chunk.first + i;
    const int64_t begin = chunk.bounds[i], end = chunk.bounds[i + 1];
    const bool owned = row >= begin && row < end;
    storeInteger(requests, params.slotBytes, owner * params.count + entry,
                 owned ? row - (position < 0 ? end : begin) : filler);
    if (owned)
      ownerSlot = position < 0 ? owner - chunk.total : owner;
  }
  if (owners && (chunk.first == 0 || ownerSlot != INT32_MIN))
    owners[entry] = ownerSlot;
}

/// Turns the marks of `markFault` into the positions that they stand for.
__global__ void resolveFaults(RouteParams params, const void *index, RouteFaults *faults) {
  if (threadNumber() >= 2)
    return;
  RouteFaults::First &fault = threadNumber() == 0 ? faults->plain : faults->wrapped;
  if (fault.found)
    fault = {1, loadInteger(index, params.indexBytes, params.count - fault.found)};
}

__global__ void recordFault(CheckParams params, const RouteFaults *faults, Fault *status) {
  if (threadNumber() != 0 || status->site != 0)
    return;
  const RouteFaults::First &first = params.wrap ? faults->wrapped : faults->plain;
  if (first.found)
    *status = {status->checksPassed, params.site, first.position,
               params.extent,        0,           FaultKind::Position};
  else
    ++status->checksPassed;
}

__global__ void recordOverflow(CapacityParams params, const int64_t *needed, int64_t *peak,
                               Fault *status) {
  if (threadNumber() != 0)
    return;
  if (*needed > *peak)
    *peak = *needed;
  if (status->site != 0)
    return;
  if (*needed > params.capacity)
    *status = {status->checksPassed, params.site,      *needed,
               params.capacity,      params.positions, FaultKind::Position};
  else
    ++status->checksPassed;
}

} // namespace

cudaError_t route(cudaStream_t stream, const RouteParams &params, std::span<const int64_t> bounds,
                  const void *index, void *requests, int32_t *owners, RouteFaults *faults) {
  SHARDROUTE_TRY_CUDA(cudaMemsetAsync(faults, 0, sizeof(RouteFaults), stream));
  if (params.count == 0)
    return cudaSuccess;
  OwnerChunk chunk{};
  chunk.total = static_cast<int32_t>(bounds.size()) - 1;
  for (; chunk.first < chunk.total; chunk.first += chunk.count) {
    chunk.count = std::min(OwnerChunk::capacity, chunk.total - chunk.first);
    std::copy_n(bounds.begin() + chunk.first, chunk.count + 1, chunk.bounds);
    SHARDROUTE_TRY_CUDA(
        launch(stream, params.count, routeToChunk, params, chunk, index, requests, owners, faults));
  }
  return launch(stream, 2, resolveFaults, params, index, faults);
}

cudaError_t check(cudaStream_t stream, const CheckParams &params, const RouteFaults *faults,
                  Fault *status) {
  return launch(stream, 1, recordFault, params, faults, status);
}

cudaError_t checkCapacity(cudaStream_t stream, const CapacityParams &params, const int64_t *needed,
                          int64_t *peak, Fault *status) {
  return launch(stream, 1, recordOverflow, params, needed, peak, status);
}

} // namespace shardroute::runtime::cuda
