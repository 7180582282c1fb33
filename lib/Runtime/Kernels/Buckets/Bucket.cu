// Finding the distinct remote rows of an index, and putting them into their owners' buckets.
//
// Sorting the remote rows brings equal ones together, and groups them by owner. A prefix sum over
// the last entry of each row then numbers the distinct ones, so a bucket is in the order of its
// rows. Every entry finds its place by itself, however hot its row.

#include "Kernels/Buckets/BucketChunk.cuh"
#include "Kernels/Buckets/Scratch.h"
#include "Kernels/Common/PrefixSum.h"
#include "Kernels/Common/StableSort.h"

namespace shardroute::runtime::cuda {
namespace {

struct Sizes {
  RouteParams route;
  int64_t keyBytes, ownRows, room;
};

/// `places` comes with the slots among the own rows, and leaves with those among rows and room.
__global__ void pairRemoteRows(Sizes sizes, const void *__restrict__ index, void *places,
                               void *__restrict__ rows, void *__restrict__ entries) {
  const RouteParams &route = sizes.route;
  const int64_t entry = threadNumber();
  if (entry >= route.count)
    return;
  const int64_t position = loadInteger(index, route.indexBytes, entry);
  const int64_t slot = loadInteger(places, route.slotBytes, entry);
  const bool isOwn = slot != fillerOf(route.slotBytes);
  const bool asked = !route.hasIgnore || position != route.ignore;
  if (isOwn && slot < 0)
    storeInteger(places, route.slotBytes, entry, slot - sizes.room);
  storeInteger(rows, sizes.keyBytes, entry,
               asked && !isOwn ? rowOfSlot(position, route.extent, /*wrap=*/true) : -1);
  storeInteger(entries, sizes.keyBytes, entry, entry);
}

__device__ SortedRows sortedRows(const Sizes &sizes, const void *rows) {
  return {rows, sizes.keyBytes, sizes.route.count};
}

__global__ void markLastEntries(Sizes sizes, const void *__restrict__ rows,
                                int64_t *__restrict__ marks) {
  const SortedRows sorted = sortedRows(sizes, rows);
  const int64_t place = threadNumber();
  if (place < sorted.count)
    marks[place] = sorted.at(place) != sorted.at(place + 1);
}

/// Has a thread for each owner. `numbers` has the number of each entry's row among the distinct
/// ones, and `earlier` gets the count of those of all earlier owners.
__global__ void sizeBuckets(Sizes sizes, const __grid_constant__ BucketChunk chunk,
                            const void *__restrict__ rows, const int64_t *__restrict__ numbers,
                            int64_t *__restrict__ earlier, int64_t *needed) {
  const int64_t i = threadNumber();
  if (i >= chunk.count)
    return;
  auto distinctBelow = [&](int64_t row) {
    const int64_t place = sortedRows(sizes, rows).find(row);
    return place > 0 ? numbers[place - 1] + 1 : 0;
  };
  const int64_t begin = distinctBelow(chunk.bounds[i]), end = distinctBelow(chunk.bounds[i + 1]);
  earlier[chunk.first + i] = begin;
  atomicMax(reinterpret_cast<unsigned long long *>(needed),
            static_cast<unsigned long long>(end - begin));
}

/// Has a thread for each sorted entry. Those whose request is dropped leave their place filler.
__global__ void fillBuckets(Sizes sizes, const __grid_constant__ BucketChunk chunk,
                            const void *__restrict__ index, const void *__restrict__ rows,
                            const void *__restrict__ entries, const int64_t *__restrict__ numbers,
                            const int64_t *__restrict__ earlier, void *__restrict__ places,
                            void *__restrict__ requests) {
  const RouteParams &route = sizes.route;
  const SortedRows sorted = sortedRows(sizes, rows);
  const int64_t place = threadNumber(), row = sorted.at(place);
  if (row < chunk.bounds[0] || row >= chunk.bounds[chunk.count])
    return;
  const int i = chunk.find(row);
  const int64_t request = chunk.room[i] + numbers[place] - earlier[chunk.first + i];
  if (request >= chunk.room[i + 1])
    return;
  const int64_t entry = loadInteger(entries, sizes.keyBytes, place);
  const bool isNegative = loadInteger(index, route.indexBytes, entry) < 0;
  storeInteger(places, route.slotBytes, entry,
               isNegative ? request - sizes.room : sizes.ownRows + request);
  if (sorted.isHead(place)) {
    const bool isRepeated = sorted.at(place + 1) == row;
    storeInteger(requests, route.slotBytes, request, row - chunk.bounds[isRepeated ? i + 1 : i]);
  }
}

} // namespace

cudaError_t bucket(cudaStream_t stream, const BucketParams &params,
                   std::span<const int64_t> rowBounds, std::span<const int64_t> roomBounds,
                   const void *index, BucketOutputs outputs, void *scratch) {
  const BucketScratch layout(params);
  const std::span<const int64_t> own = rowBounds.subspan(params.self, 2);
  const Sizes sizes{params.route, layout.keyBytes, own[1] - own[0], roomBounds.back()};
  const int64_t count = params.route.count, slotBytes = params.route.slotBytes;
  SHARDROUTE_TRY_CUDA(
      route(stream, params.route, own, index, outputs.places, nullptr, outputs.faults));
  SHARDROUTE_TRY_CUDA(fill(stream, {1, sizeof(int64_t), 0}, outputs.needed));
  SHARDROUTE_TRY_CUDA(fill(stream, {sizes.room, slotBytes, fillerOf(slotBytes)}, outputs.requests));
  if (count == 0)
    return cudaSuccess;

  auto at = [&](int64_t offset) { return static_cast<std::byte *>(scratch) + offset; };
  std::byte *unsortedRows = at(layout.unsortedRows), *unsortedEntries = at(layout.unsortedEntries);
  std::byte *rows = at(layout.rows), *entries = at(layout.entries), *work = at(layout.work);
  auto *earlier = reinterpret_cast<int64_t *>(at(layout.owners));
  auto workBytes = static_cast<size_t>(layout.workBytes);
  SHARDROUTE_TRY_CUDA(launch(stream, count, pairRemoteRows, sizes, index, outputs.places,
                             unsortedRows, unsortedEntries));
  const int keyBits = keyBitsOf(params.route.extent);
  SHARDROUTE_TRY_CUDA(stableSort(
      stream, {count, sizes.keyBytes, keyBits, unsortedRows, unsortedEntries, rows, entries}, work,
      workBytes));

  auto *numbers = static_cast<int64_t *>(scratch);
  SHARDROUTE_TRY_CUDA(launch(stream, count, markLastEntries, sizes, rows, numbers));
  SHARDROUTE_TRY_CUDA(prefixSum(stream, count, numbers, work, workBytes));
  return forEachChunk(rowBounds, roomBounds, [&](const BucketChunk &chunk) {
    SHARDROUTE_TRY_CUDA(launch(stream, chunk.count, sizeBuckets, sizes, chunk, rows, numbers,
                               earlier, outputs.needed));
    return launch(stream, count, fillBuckets, sizes, chunk, index, rows, entries, numbers, earlier,
                  outputs.places, outputs.requests);
  });
}

} // namespace shardroute::runtime::cuda
