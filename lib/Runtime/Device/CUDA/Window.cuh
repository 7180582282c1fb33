// How kernels use windows. Every access goes through these functions, so that the CUDA model, which
// brings its own, sees those that no barrier orders.
#pragma once

#include "Device/CUDA/Launch.cuh"
#include "shardroute/Runtime/Comm/PeerMemory.h"

namespace shardroute::runtime::cuda {

#ifdef __CUDACC__

template <typename T>
__device__ T loadShared(const T *address) {
  return *address;
}

template <typename T>
__device__ void storeShared(T *address, T value) {
  *address = value;
}

// These four are for flags, also in pinned host memory. Not every link has remote atomics.

__device__ inline uint64_t loadFlag(const void *address) {
  uint64_t value;
  asm volatile("ld.relaxed.sys.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

__device__ inline void storeFlag(void *address, uint64_t value) {
  asm volatile("st.relaxed.sys.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

__device__ inline uint64_t loadAcquire(const void *address) {
  uint64_t value;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

__device__ inline void storeRelease(void *address, uint64_t value) {
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

__device__ inline int64_t nanoseconds() {
  int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

#endif

/// What a rank keeps for one other in its window.
struct Seat {
  /// The barriers of the two at which the other has arrived, and that this rank has passed.
  uint64_t arrived, passed;
  /// The other may be one barrier ahead, so even and odd ones have their own.
  struct Message {
    uint64_t signature;
    Note note;
  };
  Message messages[2]; // NOLINT(modernize-avoid-c-arrays): std::array is host code.
};

struct WindowHeader {
  Seat seats[mostMates]; // NOLINT(modernize-avoid-c-arrays)
  /// Set for good once a barrier has failed. A slow mate may still be reading this window.
  uint64_t isBroken;
};
static_assert(sizeof(WindowHeader) <= windowHeaderBytes);

template <typename T>
__device__ T *inWindow(const Mates &mates, int64_t mate, int64_t offset) {
  return reinterpret_cast<T *>(mates.windows[mate] + offset);
}

/// For kernels between barriers.
__device__ inline bool isBroken(const Mates &mates) {
  return loadShared(&inWindow<WindowHeader>(mates, mates.self, 0)->isBroken) != 0;
}

} // namespace shardroute::runtime::cuda
