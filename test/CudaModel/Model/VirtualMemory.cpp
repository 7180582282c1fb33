// The driver's calls for virtual memory. A descriptor is a real one, so that it can be passed on.
#include "CudaModel/Model/VirtualMemory.h"

#include "CudaModel/Model/Streams.h"

#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>

namespace cudamodel {
namespace {

constexpr size_t granularity = size_t{2} << 20;
/// No process has addresses there.
constexpr CUdeviceptr firstAddress = CUdeviceptr{1} << 60;

struct Physical {
  Physical(int gpu, size_t bytes)
      : gpu(gpu), bytes(bytes), storage(bytes, std::byte{0xa5}),
        history(static_cast<History *>(std::calloc(bytes, sizeof(History))), std::free) {}

  int gpu;
  size_t bytes;
  std::vector<std::byte> storage;
  /// Only what is used takes memory.
  std::unique_ptr<History, void (*)(void *)> history;
};

struct Mapping {
  std::shared_ptr<Physical> memory;
  std::set<int> users;
};

struct Driver {
  std::map<CUdeviceptr, size_t> reservations;
  std::map<CUdeviceptr, Mapping> mappings;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  /// By the number that a descriptor holds. The model cannot see a descriptor being closed, so this
  /// keeps the memory until its first mapping.
  std::map<uint64_t, std::pair<std::weak_ptr<Physical>, std::shared_ptr<Physical>>> exported;
  CUdeviceptr nextAddress = firstAddress;
  uint64_t nextHandle = 1;
};

Driver &driver() { return immortal<Driver>(); }

/// Holds the lock, and says whether a test has planted a failure in this call.
struct DriverCall : ApiCall {
  explicit DriverCall(const char *name) : ApiCall(name) {
    forbidDuringRun();
    forbidDuringCapture(*this);
  }

  bool fails() const {
    const Settings &settings = machine().settings;
    return settings.failingCall == name() && settings.failingGpu == thisThread().gpu;
  }
};

void requireGranular(const DriverCall &call, size_t bytes) {
  if (bytes == 0 || bytes % granularity != 0)
    fault(call.name(), " was given ", bytes, " bytes, but needs a multiple of ", granularity);
}

CUmemGenericAllocationHandle addHandle(std::shared_ptr<Physical> memory) {
  ++machine().liveResources;
  driver().handles[driver().nextHandle] = std::move(memory);
  return driver().nextHandle++;
}

Mapping &mappingAt(const DriverCall &call, CUdeviceptr address, size_t bytes) {
  const auto found = driver().mappings.find(address);
  if (found == driver().mappings.end() || found->second.memory->bytes != bytes)
    fault(call.name(), " needs the range of one whole mapping");
  return found->second;
}

CUresult getGranularity(size_t *bytes, const CUmemAllocationProp * /*properties*/,
                        CUmemAllocationGranularity_flags /*which*/) {
  const DriverCall call("cuMemGetAllocationGranularity");
  *bytes = granularity;
  return call.fails() ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult create(CUmemGenericAllocationHandle *handle, size_t bytes,
                const CUmemAllocationProp *properties, unsigned long long /*flags*/) {
  const DriverCall call("cuMemCreate");
  requireGranular(call, bytes);
  if (call.fails() || std::cmp_greater(bytes, machine().settings.bytesPerGpu))
    return CUDA_ERROR_OUT_OF_MEMORY;
  *handle = addHandle(std::make_shared<Physical>(properties->location.id, bytes));
  return CUDA_SUCCESS;
}

CUresult release(CUmemGenericAllocationHandle handle) {
  const DriverCall call("cuMemRelease");
  if (!driver().handles.erase(handle))
    fault("cuMemRelease was given a handle that is not live");
  --machine().liveResources;
  return CUDA_SUCCESS;
}

CUresult exportHandle(void *descriptor, CUmemGenericAllocationHandle handle,
                      CUmemAllocationHandleType /*type*/, unsigned long long /*flags*/) {
  const DriverCall call("cuMemExportToShareableHandle");
  if (call.fails())
    return CUDA_ERROR_NOT_SUPPORTED;
  const int file = *static_cast<int *>(descriptor) = memfd_create("cuda-model", MFD_CLOEXEC);
  if (write(file, &handle, sizeof(handle)) != sizeof(handle))
    return CUDA_ERROR_OPERATING_SYSTEM;
  driver().exported[handle] = {driver().handles.at(handle), driver().handles.at(handle)};
  return CUDA_SUCCESS;
}

CUresult importHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                      CUmemAllocationHandleType /*type*/) {
  const DriverCall call("cuMemImportFromShareableHandle");
  uint64_t number = 0;
  const auto file = static_cast<int>(std::bit_cast<intptr_t>(descriptor));
  if (call.fails() || pread(file, &number, sizeof(number), 0) != sizeof(number))
    return CUDA_ERROR_OPERATING_SYSTEM;
  *handle = addHandle(driver().exported.at(number).first.lock());
  return CUDA_SUCCESS;
}

CUresult reserve(CUdeviceptr *address, size_t bytes, size_t /*alignment*/, CUdeviceptr /*wish*/,
                 unsigned long long /*flags*/) {
  const DriverCall call("cuMemAddressReserve");
  requireGranular(call, bytes);
  if (call.fails())
    return CUDA_ERROR_OUT_OF_MEMORY;
  *address = std::exchange(driver().nextAddress, driver().nextAddress + bytes + granularity);
  driver().reservations[*address] = bytes;
  ++machine().liveResources;
  return CUDA_SUCCESS;
}

CUresult freeAddresses(CUdeviceptr address, size_t bytes) {
  const DriverCall call("cuMemAddressFree");
  if (driver().mappings.lower_bound(address) != driver().mappings.lower_bound(address + bytes) ||
      !driver().reservations.erase(address))
    fault("cuMemAddressFree needs a reservation that has no mappings");
  --machine().liveResources;
  return CUDA_SUCCESS;
}

CUresult map(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long /*flags*/) {
  const DriverCall call("cuMemMap");
  const std::shared_ptr<Physical> &memory = driver().handles.at(handle);
  const auto next = driver().reservations.upper_bound(address);
  if (next == driver().reservations.begin() ||
      address + bytes > std::prev(next)->first + std::prev(next)->second || offset != 0 ||
      bytes != memory->bytes || driver().mappings.contains(address))
    fault("cuMemMap needs free addresses of a reservation, for all of an allocation");
  if (call.fails())
    return CUDA_ERROR_OUT_OF_MEMORY;
  driver().mappings[address] = {memory, {}};
  for (auto &[number, entry] : driver().exported)
    if (entry.second == memory)
      entry.second.reset();
  return CUDA_SUCCESS;
}

CUresult setAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *access,
                   size_t /*count*/) {
  DriverCall call("cuMemSetAccess");
  const int gpu = access->location.id, perNode = machine().settings.gpusPerNode;
  synchronizeGpu(call, gpu);
  synchronizePeers(call, gpu);
  Mapping &mapping = mappingAt(call, address, bytes);
  if (call.fails() || mapping.memory->gpu / perNode != gpu / perNode)
    return CUDA_ERROR_INVALID_DEVICE;
  mapping.users.insert(gpu);
  return CUDA_SUCCESS;
}

CUresult unmap(CUdeviceptr address, size_t bytes) {
  DriverCall call("cuMemUnmap");
  mappingAt(call, address, bytes);
  synchronizeGpu(call, thisThread().gpu);
  driver().mappings.erase(address);
  std::erase_if(driver().exported, [](const auto &entry) { return entry.second.first.expired(); });
  return CUDA_SUCCESS;
}

CUresult explain(CUresult code, const char **text) {
  *text = code == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "an error of the model";
  return CUDA_SUCCESS;
}

} // namespace

bool isVirtual(const void *address) { return std::bit_cast<CUdeviceptr>(address) >= firstAddress; }

MappedBytes resolveVirtual(int gpu, const void *address, size_t bytes) {
  const auto place = std::bit_cast<CUdeviceptr>(address);
  const auto next = driver().mappings.upper_bound(place);
  if (next != driver().mappings.begin()) {
    const auto &[start, mapping] = *std::prev(next);
    Physical &memory = *mapping.memory;
    if (const size_t offset = place - start;
        offset + bytes <= memory.bytes && mapping.users.contains(gpu))
      return {memory.storage.data() + offset, memory.history.get() + offset, memory.gpu};
  }
  fault("GPU ", gpu, " uses ", address, ", where nothing is mapped for it");
}

} // namespace cudamodel

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned /*cudaVersion*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult * /*driverStatus*/) {
  using namespace cudamodel;
  // The cast checks the double against the driver's declaration.
#define ENTRY(name, function)                                                                      \
  {                                                                                                \
    #name, reinterpret_cast<void *>(static_cast<decltype(&(name))>(function))                      \
  }
  static const auto *const functions =
      new std::map<std::string_view, void *>{ENTRY(cuMemGetAllocationGranularity, getGranularity),
                                             ENTRY(cuMemCreate, create),
                                             ENTRY(cuMemRelease, release),
                                             ENTRY(cuMemExportToShareableHandle, exportHandle),
                                             ENTRY(cuMemImportFromShareableHandle, importHandle),
                                             ENTRY(cuMemAddressReserve, reserve),
                                             ENTRY(cuMemAddressFree, freeAddresses),
                                             ENTRY(cuMemMap, map),
                                             ENTRY(cuMemSetAccess, setAccess),
                                             ENTRY(cuMemUnmap, unmap),
                                             ENTRY(cuGetErrorString, explain)};
#undef ENTRY
  if (!functions->contains(symbol))
    fault("the driver's ", symbol, " is not modelled");
  *funcPtr = functions->at(symbol);
  return cudaSuccess;
}
