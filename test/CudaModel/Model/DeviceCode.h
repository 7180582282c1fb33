// Included before a .cu file, this lets it compile as C++ against the real CUDA headers.
//
// A kernel's threads run to their end one by one, so only kernels whose threads never wait for each
// other can be modelled. Block barriers, warp operations and shared memory do not compile. A thread
// may wait for another GPU; see SharedAccesses.h.
#pragma once

#include "CudaModel/Model/Memory.h"
#include "CudaModel/Model/SharedAccesses.h"

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <tuple>
#include <type_traits>

extern constinit thread_local uint3 threadIdx, blockIdx;

namespace cudamodel {

/// Enqueues `kernel`, which is called with the GPU when its turn comes. `code` tells kernels apart.
cudaError_t enqueueKernel(const cudaLaunchConfig_t &config, const void *code,
                          std::function<void(int gpu)> kernel);
/// Calls `thread` for each thread of a grid.
void runGrid(unsigned blocks, unsigned blockThreads, const std::function<void()> &thread);

template <typename Value>
Value asSeenByKernel([[maybe_unused]] int gpu, Value value) {
  if constexpr (std::is_pointer_v<Value>)
    value = static_cast<Value>(storageOrTrap(gpu, value));
  else if constexpr (requires { value.pointers(); })
    std::apply([&](auto &...each) { ((each = asSeenByKernel(gpu, each)), ...); }, value.pointers());
  return value;
}

template <typename... Params>
cudaError_t launchKernel(const cudaLaunchConfig_t *config, void (*kernel)(Params...),
                         std::type_identity_t<Params>... args) {
  static_assert((std::is_trivially_copyable_v<Params> && ...), "parameters are copied as bytes");
  static_assert((sizeof(Params) + ... + 0) <= 4096, "a kernel has 4 KiB of parameters");
  return enqueueKernel(*config, reinterpret_cast<const void *>(kernel),
                       [=, blocks = config->gridDim.x, blockThreads = config->blockDim.x](int gpu) {
                         const std::tuple<Params...> seen{asSeenByKernel(gpu, args)...};
                         runGrid(blocks, blockThreads, [&] { std::apply(kernel, seen); });
                       });
}

} // namespace cudamodel

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names.

#define cudaLaunchKernelEx ::cudamodel::launchKernel
#undef __shared__
#define __shared__ static_assert(false, "the CUDA model has no shared memory");

inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return (__uint128_t{a} * b) >> 64; }

/// A load from the cache at which atomics take effect, so it may race with them.
template <typename Word>
Word __ldcg(const Word *address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

/// These two bypass the caches, and so may race with the host.
inline unsigned long long __ldcv(const unsigned long long *address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}
inline void __stwt(unsigned long long *address, unsigned long long value) {
  __atomic_store_n(address, value, __ATOMIC_RELAXED);
}

inline void __nanosleep(unsigned /*nanoseconds*/) { throw cudamodel::Sleep(); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// The functions of Device/CUDA/Window.cuh.
namespace shardroute::runtime::cuda {

template <typename T>
T loadShared(const T *address) {
  T value;
  cudamodel::readShared(address, &value, sizeof(T));
  return value;
}

template <typename T>
void storeShared(T *address, T value) {
  cudamodel::writeShared(address, &value, sizeof(T));
}

inline uint64_t loadFlag(const void *address) { return cudamodel::readFlag(address, false); }
inline uint64_t loadAcquire(const void *address) { return cudamodel::readFlag(address, true); }
inline void storeFlag(void *address, uint64_t value) {
  cudamodel::writeFlag(address, value, false);
}
inline void storeRelease(void *address, uint64_t value) {
  cudamodel::writeFlag(address, value, true);
}
inline int64_t nanoseconds() { return cudamodel::readClock(); }

} // namespace shardroute::runtime::cuda

// These are the only atomics, so that one on floats cannot creep in.

inline unsigned long long atomicAdd(unsigned long long *address, unsigned long long value) {
  return std::atomic_ref(*address).fetch_add(value, std::memory_order_relaxed);
}

inline unsigned atomicCAS(unsigned *address, unsigned expected, unsigned value) {
  std::atomic_ref(*address).compare_exchange_strong(expected, value, std::memory_order_relaxed);
  return expected;
}

inline unsigned long long atomicMax(unsigned long long *address, unsigned long long value) {
  std::atomic_ref word(*address);
  unsigned long long old = word.load(std::memory_order_relaxed);
  while (old < value && !word.compare_exchange_weak(old, value, std::memory_order_relaxed)) {
  }
  return old;
}
