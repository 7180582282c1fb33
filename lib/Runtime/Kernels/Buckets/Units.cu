// Arranging what a bucketed add sums at home, and what it sends.

#include "Kernels/Buckets/BucketChunk.cuh"
#include "Kernels/Buckets/Scratch.h"
#include "Kernels/Common/PrefixSum.h"

namespace shardroute::runtime::cuda {
namespace {

__global__ void splitPlaces(SplitParams params, const void *__restrict__ places,
                            void *__restrict__ own, void *__restrict__ remote) {
  const int64_t entry = threadNumber(), filler = fillerOf(params.slotBytes);
  if (entry >= params.count)
    return;
  const int64_t thing = rowOfSlot(loadInteger(places, params.slotBytes, entry),
                                  params.rows + params.room, params.wrap);
  storeInteger(own, params.slotBytes, entry, thing >= 0 && thing < params.rows ? thing : filler);
  storeInteger(remote, params.slotBytes, entry,
               thing >= params.rows ? thing - params.rows : filler);
}

__device__ int64_t unitsFor(const ExpandParams &params, int64_t request) {
  if (request == fillerOf(params.slotBytes))
    return 0;
  return request < 0 && params.widens ? 2 : 1;
}

__global__ void countUnits(ExpandParams params, int64_t count, const void *__restrict__ requests,
                           int64_t *__restrict__ sizes) {
  const int64_t k = threadNumber();
  if (k < count)
    sizes[k] = unitsFor(params, loadInteger(requests, params.slotBytes, k));
}

/// Has a thread for each request of the chunk. `starts` counts the units before each request.
__global__ void placeUnits(ExpandParams params, const __grid_constant__ BucketChunk chunk,
                           const void *__restrict__ requests, const int64_t *__restrict__ starts,
                           void *__restrict__ units, void *__restrict__ terms) {
  const int64_t k = chunk.bounds[0] + threadNumber();
  if (k >= chunk.bounds[chunk.count])
    return;
  const int i = chunk.find(k);
  const int64_t request = loadInteger(requests, params.slotBytes, k);
  const int64_t unit = chunk.room[i] + starts[k] - starts[chunk.bounds[i]];
  const int64_t end = unit + unitsFor(params, request);
  // The requests may come from a peer, so even wrong ones must stay within their room.
  const bool travels = unit < end && end <= chunk.room[i + 1];
  if (units)
    storeInteger(units, params.slotBytes, k,
                 travels ? (request < 0 ? ~unit : unit) : fillerOf(params.slotBytes));
  else if (travels)
    storeInteger(terms, params.slotBytes, unit, request);
}

} // namespace

cudaError_t split(cudaStream_t stream, const SplitParams &params, const void *places, void *own,
                  void *remote) {
  return launch(stream, params.count, splitPlaces, params, places, own, remote);
}

cudaError_t expand(cudaStream_t stream, const ExpandParams &params, std::span<const int64_t> bounds,
                   std::span<const int64_t> roomBounds, const void *requests, ExpandOutputs outputs,
                   void *scratch) {
  const int64_t count = bounds.back();
  if (outputs.terms)
    SHARDROUTE_TRY_CUDA(fill(
        stream, {roomBounds.back(), params.slotBytes, fillerOf(params.slotBytes)}, outputs.terms));
  if (count == 0)
    return cudaSuccess;

  const ExpandScratch layout(count);
  auto *starts = static_cast<int64_t *>(scratch);
  auto workBytes = static_cast<size_t>(layout.workBytes);
  SHARDROUTE_TRY_CUDA(launch(stream, count, countUnits, params, count, requests, starts));
  SHARDROUTE_TRY_CUDA(
      prefixSum(stream, count, starts, static_cast<std::byte *>(scratch) + layout.work, workBytes));
  return forEachChunk(bounds, roomBounds, [&](const BucketChunk &chunk) {
    return launch(stream, chunk.bounds[chunk.count] - chunk.bounds[0], placeUnits, params, chunk,
                  requests, starts, outputs.units, outputs.terms);
  });
}

} // namespace shardroute::runtime::cuda
