// Packing bags of ids into buckets, and regrouping those that arrive by feature.

#include "Kernels/Buckets/BucketChunk.cuh"
#include "Kernels/Common/PrefixSum.h"
#include "Kernels/Jagged/Scratch.h"

namespace shardroute::runtime::cuda {
namespace {

/// The parameters, with what only the host can work out from them.
struct Sizes : JaggedParams {
  explicit Sizes(const JaggedParams &params)
      : JaggedParams(params), allBags(bags()), bagsFromEach(ownBags()), endWidth(endBytes()),
        weightsAt(weightsStart(capacity)), pitch(bucketPitch()), segments(ownFeatures * ranks),
        places(ranks * capacity), byRanks(ranks), bySamples(samples), byCapacity(capacity) {}

  int64_t allBags, bagsFromEach, endWidth, weightsAt, pitch;
  /// A segment is what one rank has sent for one feature.
  int64_t segments, places;
  Divisor byRanks, bySamples, byCapacity;
};

/// Zero, or the distance of the first bad entry from the end of its list.
using Mark = unsigned long long;

__device__ void markFirst(Mark *mark, int64_t distance) {
  if (__ldcg(mark) < static_cast<Mark>(distance))
    atomicMax(mark, static_cast<Mark>(distance));
}

/// Counts one check, and records `fault` if it failed.
__device__ void report(const Sizes &sizes, bool failed, Fault fault, Fault *status) {
  if (status->site != 0)
    return;
  fault.checksPassed = status->checksPassed;
  fault.site = sizes.site;
  if (failed)
    *status = fault;
  else
    ++status->checksPassed;
}

/// The last of `count` parts that starts at or before `value`.
__device__ int64_t partOf(const int64_t *bounds, int64_t count, int64_t value) {
  int64_t part = 0;
  for (; count > 1; count -= count / 2)
    part += bounds[part + count / 2] <= value ? count / 2 : 0;
  return part;
}

__device__ uint64_t loadBits(const void *array, int64_t bytes, int64_t i) {
  if (bytes >= 4)
    return loadInteger(array, bytes, i);
  return bytes == 2 ? static_cast<const uint16_t *>(array)[i]
                    : static_cast<const uint8_t *>(array)[i];
}

__device__ void storeBits(void *array, int64_t bytes, int64_t i, uint64_t bits) {
  if (bytes >= 4)
    storeInteger(array, bytes, i, static_cast<int64_t>(bits));
  else if (bytes == 2)
    static_cast<uint16_t *>(array)[i] = static_cast<uint16_t>(bits);
  else
    static_cast<uint8_t *>(array)[i] = static_cast<uint8_t>(bits);
}

__global__ void storeChunk(const __grid_constant__ BucketChunk chunk, int64_t *bounds) {
  if (threadNumber() <= chunk.count)
    bounds[chunk.first + threadNumber()] = chunk.bounds[threadNumber()];
}

cudaError_t storeBounds(cudaStream_t stream, std::span<const int64_t> host, int64_t *bounds) {
  return forEachChunk(host, host, [&](const BucketChunk &chunk) {
    return launch(stream, chunk.count + 1, storeChunk, chunk, bounds);
  });
}

/// Writes one number more than there are bags, so that their prefix sum ends with the total.
__global__ void widenLengths(Sizes sizes, const void *__restrict__ lengths,
                             int64_t *__restrict__ starts, Mark *mark) {
  const int64_t bag = threadNumber();
  if (bag > sizes.allBags)
    return;
  const int64_t length = bag < sizes.allBags ? loadInteger(lengths, sizes.lengthBytes, bag) : 0;
  const bool isBad = length < 0 || length > sizes.extent;
  if (isBad)
    markFirst(mark, sizes.allBags - bag);
  starts[bag] = isBad ? 0 : length;
}

/// The ids before a bag. A rank with bad lengths sends none.
__device__ int64_t idsBefore(const Sizes &sizes, const int64_t *starts, const Mark *mark,
                             int64_t bag) {
  return *mark != 0 || starts[sizes.allBags] > sizes.extent ? 0 : starts[bag];
}

__global__ void checkLengths(Sizes sizes, const void *lengths, const int64_t *featureBounds,
                             const int64_t *starts, const Mark *mark, Fault *status) {
  if (threadNumber() != 0)
    return;
  Fault fault{0, 0, starts[sizes.allBags], sizes.extent, 0, FaultKind::TotalLength};
  if (*mark != 0) {
    fault.position =
        loadInteger(lengths, sizes.lengthBytes, sizes.allBags - static_cast<int64_t>(*mark));
    fault.kind = FaultKind::Length;
  }
  report(sizes, *mark != 0 || fault.position > sizes.extent, fault, status);

  int64_t fullest = 0;
  for (int64_t owner = 0, begin = 0; owner < sizes.ranks; ++owner) {
    const int64_t end = idsBefore(sizes, starts, mark, featureBounds[owner + 1] * sizes.samples);
    fullest = end - begin > fullest ? end - begin : fullest;
    begin = end;
  }
  report(sizes, fullest > sizes.capacity,
         {0, 0, fullest, sizes.capacity, sizes.extent, FaultKind::IdOverflow}, status);
}

__global__ void writeEnds(Sizes sizes, const int64_t *__restrict__ featureBounds,
                          const int64_t *__restrict__ starts, const Mark *__restrict__ mark,
                          void *__restrict__ ends) {
  const int64_t bag = threadNumber();
  if (bag >= sizes.allBags)
    return;
  const int64_t owner = partOf(featureBounds, sizes.ranks, sizes.bySamples.divide(bag).quotient);
  const int64_t end = idsBefore(sizes, starts, mark, bag + 1) -
                      idsBefore(sizes, starts, mark, featureBounds[owner] * sizes.samples);
  storeInteger(ends, sizes.endWidth, bag, end < sizes.capacity ? end : sizes.capacity);
}

__global__ void fillBuckets(Sizes sizes, const int64_t *__restrict__ featureBounds,
                            const int64_t *__restrict__ starts, const Mark *__restrict__ mark,
                            const void *__restrict__ ids, const void *__restrict__ weights,
                            void *__restrict__ buckets) {
  if (threadNumber() >= sizes.places)
    return;
  const auto [owner, place] = sizes.byCapacity.divide(threadNumber());
  const int64_t from = idsBefore(sizes, starts, mark, featureBounds[owner] * sizes.samples) + place;
  if (from >= idsBefore(sizes, starts, mark, featureBounds[owner + 1] * sizes.samples))
    return;
  char *bucket = static_cast<char *>(buckets) + owner * sizes.pitch;
  storeInteger(bucket, sizes.idBytes, place, loadInteger(ids, sizes.idBytes, from));
  if (sizes.weightBytes)
    storeBits(bucket + sizes.weightsAt, sizes.weightBytes, place,
              loadBits(weights, sizes.weightBytes, from));
}

/// Where a bag starts in its sender's bucket. After a failed exchange the ends are stale, and even
/// then no kernel may leave its buffers.
__device__ int64_t startOfBag(const Sizes &sizes, const void *ends, int64_t sender, int64_t bag) {
  const int64_t start =
      bag ? loadInteger(ends, sizes.endWidth, sender * sizes.bagsFromEach + bag - 1) : 0;
  return start >= 0 && start <= sizes.capacity ? start : 0;
}

/// Before a segment come all ranks' earlier features, and the earlier ranks' ids of its own.
__global__ void findSegments(Sizes sizes, const void *__restrict__ ends,
                             int64_t *__restrict__ starts) {
  if (threadNumber() > sizes.segments)
    return;
  const auto [feature, sender] = sizes.byRanks.divide(threadNumber());
  int64_t start = 0;
  for (int64_t rank = 0; rank < sizes.ranks; ++rank)
    start += startOfBag(sizes, ends, rank, (feature + (rank < sender)) * sizes.samples);
  starts[threadNumber()] = start;
}

__global__ void writeOffsets(Sizes sizes, const void *__restrict__ ends,
                             const int64_t *__restrict__ starts, void *__restrict__ offsets) {
  if (threadNumber() > sizes.segments * sizes.samples)
    return;
  const auto [segment, sample] = sizes.bySamples.divide(threadNumber());
  const auto [feature, sender] = sizes.byRanks.divide(segment);
  const int64_t first = feature * sizes.samples;
  storeInteger(offsets, sizes.offsetBytes, threadNumber(),
               starts[segment] + startOfBag(sizes, ends, sender, first + sample) -
                   startOfBag(sizes, ends, sender, first));
}

/// Where the id for a place of the result lies. Past the last id, `bucket` is null.
struct Origin {
  const char *bucket;
  int64_t place, feature;
};

__device__ Origin originOf(const Sizes &sizes, const void *ends, const void *buckets,
                           const int64_t *starts, int64_t place) {
  if (place >= starts[sizes.segments])
    return {};
  const int64_t segment = partOf(starts, sizes.segments, place);
  const auto [feature, sender] = sizes.byRanks.divide(segment);
  const int64_t from =
      startOfBag(sizes, ends, sender, feature * sizes.samples) + place - starts[segment];
  if (from >= sizes.capacity)
    return {};
  return {static_cast<const char *>(buckets) + sender * sizes.pitch, from, feature};
}

__global__ void regroupIds(Sizes sizes, const void *__restrict__ ends,
                           const void *__restrict__ buckets, const int64_t *__restrict__ starts,
                           const int64_t *__restrict__ rowBounds, void *__restrict__ ids,
                           void *__restrict__ weights, Mark *mark) {
  const int64_t place = threadNumber();
  if (place >= sizes.places)
    return;
  const Origin origin = originOf(sizes, ends, buckets, starts, place);
  int64_t id = origin.bucket ? loadInteger(origin.bucket, sizes.idBytes, origin.place) : -1;
  if (origin.bucket && sizes.stacksRows) {
    const int64_t first = rowBounds[origin.feature];
    const bool isBad = id < 0 || id >= rowBounds[origin.feature + 1] - first;
    if (isBad)
      markFirst(mark, sizes.places - place);
    id = isBad ? -1 : id + first - rowBounds[0];
  }
  storeInteger(ids, sizes.idBytes, place, id);
  if (sizes.weightBytes)
    storeBits(weights, sizes.weightBytes, place,
              origin.bucket
                  ? loadBits(origin.bucket + sizes.weightsAt, sizes.weightBytes, origin.place)
                  : 0);
}

__global__ void checkIds(Sizes sizes, const void *ends, const void *buckets, const int64_t *starts,
                         const int64_t *rowBounds, const Mark *mark, Fault *status) {
  if (threadNumber() != 0)
    return;
  Fault fault{};
  if (*mark != 0) {
    const Origin origin =
        originOf(sizes, ends, buckets, starts, sizes.places - static_cast<int64_t>(*mark));
    fault.position = loadInteger(origin.bucket, sizes.idBytes, origin.place);
    fault.extent = rowBounds[origin.feature + 1] - rowBounds[origin.feature];
  }
  report(sizes, *mark != 0, fault, status);
}

struct ScratchParts {
  ScratchParts(const JaggedScratch &layout, void *scratch)
      : mark(static_cast<Mark *>(scratch)),
        bounds(static_cast<int64_t *>(scratch) + layout.bounds / wordBytes),
        starts(static_cast<int64_t *>(scratch) + layout.starts / wordBytes),
        work(static_cast<std::byte *>(scratch) + layout.work) {}

  Mark *mark;
  int64_t *bounds, *starts;
  void *work;
};

} // namespace

cudaError_t packBags(cudaStream_t stream, const JaggedParams &params,
                     std::span<const int64_t> featureBounds, JaggedInputs inputs,
                     JaggedBuckets outgoing, Fault *status, void *scratch) {
  const Sizes sizes(params);
  const JaggedScratch layout(params);
  const auto [mark, bounds, starts, work] = ScratchParts(layout, scratch);
  auto workBytes = static_cast<size_t>(layout.workBytes);
  SHARDROUTE_TRY_CUDA(cudaMemsetAsync(mark, 0, sizeof(Mark), stream));
  SHARDROUTE_TRY_CUDA(storeBounds(stream, featureBounds, bounds));
  SHARDROUTE_TRY_CUDA(
      launch(stream, sizes.allBags + 1, widenLengths, sizes, inputs.lengths, starts, mark));
  SHARDROUTE_TRY_CUDA(prefixSum(stream, sizes.allBags + 1, starts, work, workBytes));
  SHARDROUTE_TRY_CUDA(
      launch(stream, 1, checkLengths, sizes, inputs.lengths, bounds, starts, mark, status));
  SHARDROUTE_TRY_CUDA(
      launch(stream, sizes.allBags, writeEnds, sizes, bounds, starts, mark, outgoing.ends));
  return launch(stream, sizes.places, fillBuckets, sizes, bounds, starts, mark, inputs.ids,
                inputs.weights, outgoing.buckets);
}

cudaError_t regroupBags(cudaStream_t stream, const JaggedParams &params,
                        std::span<const int64_t> rowBounds, JaggedBuckets incoming,
                        JaggedOutputs outputs, Fault *status, void *scratch) {
  const Sizes sizes(params);
  const auto [mark, bounds, starts, work] = ScratchParts(JaggedScratch(params), scratch);
  SHARDROUTE_TRY_CUDA(cudaMemsetAsync(mark, 0, sizeof(Mark), stream));
  SHARDROUTE_TRY_CUDA(storeBounds(stream, rowBounds, bounds));
  SHARDROUTE_TRY_CUDA(
      launch(stream, sizes.segments + 1, findSegments, sizes, incoming.ends, starts));
  SHARDROUTE_TRY_CUDA(launch(stream, sizes.segments * sizes.samples + 1, writeOffsets, sizes,
                             incoming.ends, starts, outputs.offsets));
  SHARDROUTE_TRY_CUDA(launch(stream, sizes.places, regroupIds, sizes, incoming.ends,
                             incoming.buckets, starts, bounds, outputs.ids, outputs.weights, mark));
  return launch(stream, 1, checkIds, sizes, incoming.ends, incoming.buckets, starts, bounds, mark,
                status);
}

} // namespace shardroute::runtime::cuda
