// How the CUDA kernels use their scratch memory. The compiler plans with these sizes on machines
// that have no toolkit, so nothing here may include a CUDA header.
#pragma once

#include "shardroute/Runtime/Device/Device.h"

#include <algorithm>

namespace shardroute::runtime::cuda {

inline constexpr int64_t wordBytes = sizeof(int64_t);

/// The unsorted rows, the unsorted entries, and then what CUB works in.
struct SortScratch {
  explicit SortScratch(const SortParams &params)
      : arrayBytes(alignBuffer(params.count * params.slotBytes)),
        workBytes(2 * arrayBytes + params.count + (int64_t{64} << 10)) {}

  int64_t bytes() const { return 2 * arrayBytes + workBytes; }

  int64_t arrayBytes;
  /// CUB's radix sort wants a spare copy of both arrays, 1 KiB for each tile of at least 2,048
  /// pairs, and up to 16 KiB of histograms for every 2^28 pairs. This allows it twice the last two,
  /// and `sort` compares it with what CUB asks for.
  int64_t workBytes;
};

/// The remote rows and their entries, unsorted and then sorted; a word for each owner; and what CUB
/// works in. After the sort, a word for each entry takes the place of the first two arrays.
struct BucketScratch {
  explicit BucketScratch(const BucketParams &params)
      : sort{params.route.count, params.route.extent,
             params.route.count <= INT32_MAX && params.route.extent <= INT32_MAX ? 4 : 8, 0},
        arrayBytes(SortScratch(sort).arrayBytes),
        ownerBytes(alignBuffer(params.owners * wordBytes)), workBytes(SortScratch(sort).workBytes) {
  }

  /// Its keys are rows of the whole table, which a slot may be too narrow for.
  SortParams sort;
  int64_t arrayBytes, ownerBytes;
  /// The prefix sum needs less than the sort.
  int64_t workBytes;
};

inline int64_t bucketBytes(const BucketParams &params) {
  const BucketScratch layout(params);
  return params.route.count == 0 ? 0 : 4 * layout.arrayBytes + layout.ownerBytes + layout.workBytes;
}

/// A word for each request, and then what CUB works in.
struct ExpandScratch {
  explicit ExpandScratch(int64_t requests)
      : arrayBytes(alignBuffer(requests * wordBytes)), workBytes(requests / 16 + 4096) {}

  int64_t arrayBytes;
  /// CUB's scan wants 16 bytes for each tile, and for 32 more. This allows it tiles of 256 numbers,
  /// which is far below their size, and `expand` compares it with what CUB asks for.
  int64_t workBytes;
};

inline int64_t expandBytes(const ExpandParams & /*params*/, int64_t requests) {
  const ExpandScratch layout(requests);
  return requests == 0 ? 0 : layout.arrayBytes + layout.workBytes;
}

/// A word that marks the first fault; the bounds of the features or of the own rows; where each bag
/// or each sender's part of a feature starts; and what CUB's scan works in.
struct JaggedScratch {
  explicit JaggedScratch(const JaggedParams &params)
      : startsAt(boundsAt + bytesOfBounds(std::max(params.ranks, params.ownFeatures))),
        workAt(startsAt +
               bytesOfBounds(std::max(params.bags(), params.ranks * params.ownFeatures))),
        workBytes(ExpandScratch(params.bags() + 1).workBytes) {}

  static int64_t bytesOfBounds(int64_t parts) { return alignBuffer((parts + 1) * wordBytes); }
  int64_t bytes() const { return workAt + workBytes; }

  int64_t boundsAt = bufferAlignment, startsAt, workAt, workBytes;
};

/// `accumulate` and `subtotal` keep a tree of subtotals over the sorted entries. A node of level k
/// covers `subtotalFanIn`^k entries, and only whole nodes exist.
inline constexpr int subtotalFanInBits = 4;
inline constexpr int subtotalFanIn = 1 << subtotalFanInBits;

/// At least the number of nodes on all levels: count/16 + count/256 + ... < count/15.
inline int64_t subtotalNodes(int64_t count) { return count / (subtotalFanIn - 1); }

/// The subtotals are [outer, nodes, width] in the accumulator's type, which is at most twice as
/// wide as the elements.
inline int64_t subtotalBytes(const AccumulateParams &params) {
  bool widens = params.type == ElementType::F16 || params.type == ElementType::BF16 ||
                (params.type == ElementType::F32 && params.widenF32);
  return params.outer * subtotalNodes(params.count) * params.width * byteWidth(params.type) *
         (widens ? 2 : 1);
}

} // namespace shardroute::runtime::cuda
