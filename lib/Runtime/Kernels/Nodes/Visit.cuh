// What the gather and the add share.
#pragma once

#include "Device/CUDA/Window.cuh"
#include "Kernels/Common/Slots.cuh"
#include "Kernels/Nodes/Scratch.h"

#include <algorithm>

namespace shardroute::runtime::cuda {

/// The mates and their rows, as a kernel parameter.
struct Node {
  Node(const Mates &mates, std::span<const int64_t> given) : mates(mates) {
    std::ranges::copy(given, bounds);
  }

  __host__ __device__ int64_t rows() const { return bounds[mates.count]; }
  __host__ __device__ int64_t firstOwnRow() const { return bounds[mates.self]; }
  __host__ __device__ int64_t ownRows() const { return bounds[mates.self + 1] - firstOwnRow(); }

  __device__ int ownerOf(int64_t row) const {
    int mate = 0;
    for (int left = mates.count; left > 1; left -= left / 2)
      mate += bounds[mate + left / 2] <= row ? left / 2 : 0;
    return mate;
  }

  Mates mates;
  int64_t bounds[mostMates + 1]{}; // NOLINT(modernize-avoid-c-arrays): std::array is host code.
};

/// Only the device knows how much work comes from each mate. So each gets the threads for an even
/// share of `work`, which stride over whatever there is.
struct Shares {
  Shares(int64_t work, int64_t mates)
      : stride(roundUp(work / mates + 1, blockThreads)), threads(stride * mates), byMate(stride) {}

  __device__ int64_t mate() const { return byMate.divide(threadNumber()).quotient; }
  __device__ int64_t first() const { return byMate.divide(threadNumber()).remainder; }

  int64_t stride, threads;
  Divisor byMate;
};

/// Whether a note from a mate names entries that its list has room for.
__device__ inline bool fits(Note note, int64_t room) {
  return 0 <= note.begin && note.begin <= note.end && note.end <= room;
}

/// The row that an entry of the index names, or -1. A bad one leaves its distance from the end in
/// `mark`, unless that is null, so that the largest belongs to the first.
__device__ inline int64_t rowOfEntry(const CheckedIndex &checked, const void *index, int64_t entry,
                                     unsigned long long *mark) {
  const RouteParams &route = checked.route;
  const int64_t position = loadInteger(index, route.indexBytes, entry);
  if (route.hasIgnore && position == route.ignore)
    return -1;
  const int64_t row = rowOfSlot(position, route.extent, checked.wrap);
  if (row < 0 && mark && checked.site)
    atomicMax(mark, static_cast<unsigned long long>(route.count - entry));
  return row;
}

/// For one thread of a later kernel. Does what `check` does, and clears the mark.
__device__ inline void reportMark(const CheckedIndex &checked, const void *index,
                                  unsigned long long *mark, Fault *status) {
  const RouteParams &route = checked.route;
  const auto distance = static_cast<int64_t>(*mark);
  *mark = 0;
  if (!checked.site || status->site != 0)
    return;
  if (distance)
    *status = {status->checksPassed,
               checked.site,
               loadInteger(index, route.indexBytes, route.count - distance),
               route.extent,
               0,
               FaultKind::Position};
  else
    ++status->checksPassed;
}

template <typename T, typename Byte>
T *partAt(Byte *memory, int64_t offset) {
  return reinterpret_cast<T *>(memory + offset);
}

__device__ inline void addBytes(int64_t *counter, int64_t bytes) {
  atomicAdd(reinterpret_cast<unsigned long long *>(counter),
            static_cast<unsigned long long>(bytes));
}

/// Starts a mate's word of a `Tally`.
__device__ inline void countBytes(int64_t *tally, int64_t *total, int64_t mate, int64_t bytes) {
  if (tally)
    tally[mate] = bytes;
  addBytes(total, bytes);
}

} // namespace shardroute::runtime::cuda
