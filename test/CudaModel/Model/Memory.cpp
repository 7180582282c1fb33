#include "CudaModel/Model/Memory.h"

#include "CudaModel/Model/Streams.h"
#include "CudaModel/Model/VirtualMemory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>

namespace cudamodel {
namespace {

/// Also the size of the guard on each side of an allocation's storage.
constexpr size_t alignment = 256;
/// Fresh device memory is not zero.
constexpr std::byte freshByte{0xa5};
/// The rest of a huge allocation takes no memory on the host until it is used.
constexpr size_t mostFreshBytes = size_t{64} << 20;
constexpr size_t trapBytes = size_t{1} << 30;

struct Allocation {
  int gpu;
  size_t bytes;
  /// Null once freed. Addresses are never reused, so a stale one is always recognized.
  std::byte *storage;
};

std::byte *reserveAddresses(size_t bytes) {
  void *pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    fault("the host has no room for ", bytes, " bytes of device addresses");
  return static_cast<std::byte *>(pages);
}

void explainSegfault(int signal, siginfo_t *info, void *context);

struct Memory {
  Memory() {
    struct sigaction action{};
    action.sa_sigaction = explainSegfault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, &previousHandler);
  }

  /// The allocation that holds `address` or ends at it, and the offset of `address` in it.
  std::pair<Allocation *, size_t> find(const void *address) {
    auto next = allocations.upper_bound(reinterpret_cast<uintptr_t>(address));
    if (next == allocations.begin())
      return {};
    auto &[start, allocation] = *std::prev(next);
    size_t offset = reinterpret_cast<uintptr_t>(address) - start;
    return {offset <= allocation.bytes ? &allocation : nullptr, offset};
  }

  std::map<uintptr_t, Allocation> allocations;
  std::map<int, size_t> bytesInUse;
  /// The size of each block of pinned host memory.
  std::map<void *, size_t> pinned;
  std::byte *trap = reserveAddresses(trapBytes);
  struct sigaction previousHandler{};
};
Memory &memory() { return immortal<Memory>(); }

// This takes no lock: the thread may hold it already, and the process is ending.
void explainSegfault(int signal, siginfo_t *info, void * /*context*/) {
  auto *address = static_cast<std::byte *>(info->si_addr);
  if (address >= memory().trap && address < memory().trap + trapBytes)
    endWithFault("a kernel followed a pointer that is not live memory of its GPU");
  if (memory().find(address).first)
    endWithFault("host code touched device memory");
  sigaction(signal, &memory().previousHandler, nullptr);
}

std::byte *makeStorage(size_t bytes) {
  void *block = nullptr;
  if (posix_memalign(&block, alignment, bytes + 2 * alignment) != 0)
    return nullptr;
  std::byte *storage = static_cast<std::byte *>(block) + alignment;
  std::fill_n(storage, std::min(bytes, mostFreshBytes), freshByte);
  for (std::byte *guard : {storage - alignment, storage + bytes}) {
    std::fill_n(guard, alignment, freshByte);
    ASAN_POISON_MEMORY_REGION(guard, alignment);
  }
  return storage;
}

void releaseStorage(Allocation &allocation) {
  for (std::byte *guard : {allocation.storage - alignment, allocation.storage + allocation.bytes}) {
    ASAN_UNPOISON_MEMORY_REGION(guard, alignment);
    if (std::count(guard, guard + alignment, freshByte) != alignment)
      fault("a kernel wrote outside an allocation of ", allocation.bytes, " bytes");
  }
  std::free(std::exchange(allocation.storage, nullptr) - alignment);
}

cudaError_t allocate(int gpu, void **address, size_t bytes) {
  size_t &inUse = memory().bytesInUse[gpu];
  bool fits = std::cmp_less_equal(bytes, machine().settings.bytesPerGpu - inUse);
  std::byte *storage = fits ? makeStorage(bytes) : nullptr;
  if (!storage)
    return cudaErrorMemoryAllocation;
  // A gap follows, and the start has no more alignment than is promised.
  *address = reserveAddresses(bytes + 2 * alignment) + alignment;
  memory().allocations[reinterpret_cast<uintptr_t>(*address)] = {gpu, bytes, storage};
  inUse += bytes;
  ++machine().liveResources;
  return cudaSuccess;
}

Allocation &liveAllocationAt(const ApiCall &call, void *address) {
  auto [allocation, offset] = memory().find(address);
  if (!allocation || !allocation->storage || offset != 0)
    fault(call.name(), " was given ", address, ", which is not the start of a live allocation");
  return *allocation;
}

void release(Allocation &allocation) {
  releaseStorage(allocation);
  memory().bytesInUse[allocation.gpu] -= allocation.bytes;
  --machine().liveResources;
}

/// Host memory that a GPU can reach, which is its own storage.
std::byte *asMapped(const void *address) {
  auto *data = static_cast<std::byte *>(const_cast<void *>(address));
  return machine().settings.sharesHostMemory || memory().pinned.contains(data) ? data : nullptr;
}

} // namespace

std::byte *storageOf(const char *user, int gpu, const void *address, size_t bytes) {
  if (isVirtual(address))
    return resolveVirtual(gpu, address, bytes).storage;
  auto [allocation, offset] = memory().find(address);
  if (!allocation && asMapped(address))
    return asMapped(address);
  if (!allocation)
    fault(user, " was given ", address, ", which is not device memory");
  if (!allocation->storage)
    fault(user, " uses device memory that has been freed");
  if (allocation->gpu != gpu)
    fault(user, " on GPU ", gpu, " uses memory of GPU ", allocation->gpu);
  if (bytes > allocation->bytes - offset)
    fault(user, " uses ", bytes, " bytes at offset ", offset, " of an allocation of ",
          allocation->bytes);
  return allocation->storage + offset;
}

void *storageOrTrap(int gpu, const void *address) {
  auto [allocation, offset] = memory().find(address);
  if (allocation && allocation->storage && allocation->gpu == gpu)
    return allocation->storage + offset;
  if (!allocation && asMapped(address))
    return asMapped(address);
  return address ? memory().trap : nullptr;
}

} // namespace cudamodel

using namespace cudamodel;

cudaError_t cudaMalloc(void **devPtr, size_t size) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  synchronizePeers(call, thisThread().gpu);
  return allocate(thisThread().gpu, devPtr, size);
}

cudaError_t cudaFree(void *devPtr) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  if (!devPtr)
    return cudaSuccess;
  Allocation &allocation = liveAllocationAt(call, devPtr);
  synchronizeGpu(call, allocation.gpu);
  synchronizePeers(call, allocation.gpu);
  release(allocation);
  return cudaSuccess;
}

cudaError_t cudaMallocAsync(void **devPtr, size_t size, cudaStream_t hStream) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  requireUncaptured(call, hStream);
  return allocate(hStream->gpu, devPtr, size);
}

// It waits for nothing, so work on other streams that still uses the memory is caught.
cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  requireUncaptured(call, hStream);
  enqueue(call, hStream, {[&freed = liveAllocationAt(call, devPtr)](int) { release(freed); }});
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned /*flags*/) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  synchronizePeers(call, thisThread().gpu);
  *pHost = std::memset(new std::byte[size], static_cast<int>(freshByte), size);
  memory().pinned[*pHost] = size;
  ++machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  if (!ptr)
    return cudaSuccess;
  synchronizeGpu(call, thisThread().gpu);
  synchronizePeers(call, thisThread().gpu);
  if (!memory().pinned.erase(ptr))
    fault("cudaFreeHost was given ", ptr, ", which is not the start of pinned memory");
  delete[] static_cast<std::byte *>(ptr);
  --machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
  ApiCall call(__func__);
  enqueue(call, stream, {[=](int gpu) {
            std::memset(storageOf("cudaMemsetAsync", gpu, devPtr, count), value, count);
          }});
  ++thisThread().launches.copies;
  return cudaSuccess;
}

// A copy from host memory is staged at once, and one to it blocks unless it is pinned.
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  ApiCall call(kind == cudaMemcpyDeviceToDevice ? __func__ : "cudaMemcpyAsync with the host");
  auto onDevice = [count](int gpu, const void *address) {
    return storageOf("cudaMemcpyAsync", gpu, address, count);
  };
  if (kind == cudaMemcpyDeviceToDevice) {
    enqueue(call, stream, {[=](int gpu) {
              std::byte *to = onDevice(gpu, dst), *from = onDevice(gpu, src);
              if (to < from + count && from < to + count)
                fault("cudaMemcpyAsync between ranges that overlap");
              std::memcpy(to, from, count);
            }});
    ++thisThread().launches.copies;
    return cudaSuccess;
  }

  call.forbidDuringRun();
  requireUncaptured(call, stream);
  if (kind == cudaMemcpyHostToDevice) {
    const auto *host = static_cast<const std::byte *>(src);
    enqueue(call, stream, {[=, staged = std::vector(host, host + count)](int gpu) {
              std::ranges::copy(staged, onDevice(gpu, dst));
            }});
  } else if (kind == cudaMemcpyDeviceToHost && memory().pinned.contains(dst)) {
    enqueue(call, stream, {[=](int gpu) { std::memcpy(dst, onDevice(gpu, src), count); }});
  } else if (kind == cudaMemcpyDeviceToHost) {
    synchronize(call, stream);
    std::memcpy(dst, onDevice(stream->gpu, src), count);
  } else {
    fault("cudaMemcpyAsync of kind ", kind, " is not modelled");
  }
  return cudaSuccess;
}
