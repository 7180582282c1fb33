// The buckets of a jagged exchange within a node, of which only the filled part travels.
#include "Kernels/Nodes/Visit.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Copies this thread's share of some items, from or to a window.
template <bool ToWindow>
__device__ void copyItems(const Shares &shares, int64_t count, int64_t bytes, std::byte *to,
                          const std::byte *from) {
  auto copyAs = [&]<typename Item>(Item) {
    for (int64_t i = shares.first(); i < count; i += shares.stride) {
      auto *target = reinterpret_cast<Item *>(to) + i;
      const auto *source = reinterpret_cast<const Item *>(from) + i;
      if constexpr (ToWindow)
        storeShared(target, *source);
      else
        *target = loadShared(source);
    }
  };
  if (bytes == 8)
    copyAs(uint64_t{});
  else if (bytes == 4)
    copyAs(uint32_t{});
  else if (bytes == 2)
    copyAs(uint16_t{});
  else if (bytes == 1)
    copyAs(uint8_t{});
}

template <bool ToWindow>
__device__ void copyBucket(const JaggedParams &params, const JaggedWindow &window,
                           const Shares &shares, int64_t ids, std::byte *to,
                           const std::byte *from) {
  copyItems<ToWindow>(shares, ids, params.idBytes, to, from);
  copyItems<ToWindow>(shares, ids, params.weightBytes, to + window.weightsStart,
                      from + window.weightsStart);
}

__global__ void offerBuckets(JaggedVisit visit, const __grid_constant__ Node node,
                             JaggedWindow window, Shares shares, const std::byte *ends,
                             const std::byte *buckets, Note *notes) {
  if (isBroken(node.mates))
    return;
  const int64_t mate = shares.mate(), first = node.bounds[mate] * visit.jagged.samples;
  const int64_t bags = node.bounds[mate + 1] * visit.jagged.samples - first;
  const int64_t ids = bags ? loadInteger(ends, window.endBytes, first + bags - 1) : 0;
  if (shares.first() == 0)
    notes[mate] = {0, ids};
  std::byte *own = node.mates.windows[node.mates.self];
  copyItems<true>(shares, bags, window.endBytes, own + window.ends + first * window.endBytes,
                  ends + first * window.endBytes);
  copyBucket<true>(visit.jagged, window, shares, ids, own + window.buckets + mate * window.pitch,
                   buckets + (visit.firstMate + mate) * window.pitch);
}

__global__ void pullBuckets(JaggedVisit visit, const __grid_constant__ Node node,
                            JaggedWindow window, Shares shares, const Note *notes, std::byte *ends,
                            std::byte *buckets, int64_t *tally, int64_t *total) {
  const JaggedParams &params = visit.jagged;
  const int64_t mate = shares.mate(), sender = visit.firstMate + mate;
  if (isBroken(node.mates) || !fits(notes[mate], params.capacity))
    return;
  const int64_t bags = node.ownRows() * params.samples, ids = bags ? notes[mate].end : 0;
  if (shares.first() == 0)
    countBytes(tally, total, mate,
               mate == node.mates.self
                   ? 0
                   : bags * window.endBytes + ids * (params.idBytes + params.weightBytes));
  const std::byte *theirs = node.mates.windows[mate];
  copyItems<false>(shares, bags, window.endBytes, ends + sender * bags * window.endBytes,
                   theirs + window.ends + node.firstOwnRow() * params.samples * window.endBytes);
  copyBucket<false>(params, window, shares, ids, buckets + sender * window.pitch,
                    theirs + window.buckets + node.mates.self * window.pitch);
}

Shares sharesFor(const JaggedParams &params, const Mates &mates) {
  return {std::max(params.extent, params.bags()), mates.count};
}

} // namespace

cudaError_t offerBags(cudaStream_t stream, const JaggedVisit &params, const Mates &mates,
                      std::span<const int64_t> bounds, JaggedBuckets outgoing, std::byte *notes) {
  const Shares shares = sharesFor(params.jagged, mates);
  return launch(stream, shares.threads, offerBuckets, params, Node(mates, bounds),
                JaggedWindow(params.jagged, mates.count), shares, outgoing.ends, outgoing.buckets,
                partAt<Note>(notes, 0));
}

cudaError_t pullBags(cudaStream_t stream, const JaggedVisit &params, const Mates &mates,
                     std::span<const int64_t> bounds, const std::byte *notes,
                     JaggedBuckets incoming, Tally tally) {
  const Shares shares = sharesFor(params.jagged, mates);
  return launch(stream, shares.threads, pullBuckets, params, Node(mates, bounds),
                JaggedWindow(params.jagged, mates.count), shares, partAt<const Note>(notes, 0),
                incoming.ends, incoming.buckets, tally.byMate, tally.total);
}

} // namespace shardroute::runtime::cuda
