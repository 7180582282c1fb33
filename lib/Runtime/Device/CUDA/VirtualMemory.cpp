#include "Device/CUDA/VirtualMemory.h"

#include "Device/CUDA/Stream.h"
#include "shardroute/Core/Errors.h"

#include <cuda.h>
#include <unistd.h>

#include <bit>

namespace shardroute::runtime::cuda {
namespace {

constexpr CUmemAllocationHandleType byDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Asks the runtime for the driver's function, so that nothing links against libcuda.
template <typename Function>
Result<Function *> driverFunction(const char *name) {
  constexpr unsigned interfaceVersion = 12000;
  void *address = nullptr;
  SHARDROUTE_TRY(checked(cudaGetDriverEntryPointByVersion(name, &address, interfaceVersion,
                                                          cudaEnableDefault, nullptr),
                         name));
  if (!address)
    return Status(StatusCode::Unavailable, concat("the driver lacks ", name));
  return reinterpret_cast<Function *>(address);
}

template <typename Function, typename... Arguments>
Status callDriver(int gpu, const char *name, Arguments... arguments) {
  OnGpu current(gpu);
  OutsideCapture relaxed;
  // A thread that has not used its GPU yet has no context.
  SHARDROUTE_TRY(checked(cudaSetDevice(gpu), "cudaSetDevice"));
  SHARDROUTE_TRY_VALUE(function, driverFunction<Function>(name));
  const CUresult code = function(arguments...);
  if (code == CUDA_SUCCESS)
    return {};
  const char *text = "an unknown error";
  if (auto explain = driverFunction<decltype(cuGetErrorString)>("cuGetErrorString"); explain.ok())
    if (const char *known = nullptr; (*explain)(code, &known) == CUDA_SUCCESS)
      text = known;
  return {code == CUDA_ERROR_OUT_OF_MEMORY ? StatusCode::OutOfMemory : StatusCode::Unavailable,
          concat(name, " failed on GPU ", gpu, ": ", text)};
}

#define CALL_DRIVER(gpu, function, ...) callDriver<decltype(function)>(gpu, #function, __VA_ARGS__)

CUmemLocation locationOf(int gpu) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = gpu;
  return location;
}

CUmemAllocationProp exportableOn(int gpu) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = byDescriptor;
  properties.location = locationOf(gpu);
  return properties;
}

} // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0)
    close(number_);
}

Result<int64_t> mappingGranularity(int gpu) {
  const CUmemAllocationProp properties = exportableOn(gpu);
  size_t bytes = 0;
  SHARDROUTE_TRY(CALL_DRIVER(gpu, cuMemGetAllocationGranularity, &bytes, &properties,
                             CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
  return static_cast<int64_t>(bytes);
}

Result<Descriptor> createExportable(int gpu, int64_t bytes) {
  const CUmemAllocationProp properties = exportableOn(gpu);
  CUmemGenericAllocationHandle handle = 0;
  SHARDROUTE_TRY(CALL_DRIVER(gpu, cuMemCreate, &handle, bytes, &properties, 0));
  int number = -1;
  const Status exported =
      CALL_DRIVER(gpu, cuMemExportToShareableHandle, &number, handle, byDescriptor, 0);
  static_cast<void>(CALL_DRIVER(gpu, cuMemRelease, handle));
  SHARDROUTE_TRY(exported);
  return Descriptor(number);
}

Result<std::unique_ptr<AddressRange>> AddressRange::reserve(int gpu, int64_t bytes) {
  CUdeviceptr start = 0;
  SHARDROUTE_TRY(CALL_DRIVER(gpu, cuMemAddressReserve, &start, bytes, 0, 0, 0));
  return std::unique_ptr<AddressRange>(new AddressRange(gpu, start, bytes));
}

// NOLINTNEXTLINE(bugprone-exception-escape): only results that have a value are read.
AddressRange::~AddressRange() {
  truncate(0);
  static_cast<void>(CALL_DRIVER(gpu_, cuMemAddressFree, start_, bytes_));
}

std::byte *AddressRange::data() const { return std::bit_cast<std::byte *>(start_); }

Status AddressRange::append(const Descriptor &memory, int64_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  SHARDROUTE_TRY(CALL_DRIVER(gpu_, cuMemImportFromShareableHandle, &handle,
                             std::bit_cast<void *>(intptr_t{memory.number()}), byDescriptor));
  const CUdeviceptr place = start_ + bounds_.back();
  const Status mapped = CALL_DRIVER(gpu_, cuMemMap, place, bytes, 0, handle, 0);
  static_cast<void>(CALL_DRIVER(gpu_, cuMemRelease, handle));
  SHARDROUTE_TRY(mapped);
  bounds_.push_back(bounds_.back() + bytes);
  const CUmemAccessDesc access{locationOf(gpu_), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return CALL_DRIVER(gpu_, cuMemSetAccess, place, bytes, &access, 1);
}

void AddressRange::truncate(int64_t bytes) {
  while (bounds_.back() > bytes) {
    const int64_t end = bounds_.back();
    bounds_.pop_back();
    static_cast<void>(CALL_DRIVER(gpu_, cuMemUnmap, start_ + bounds_.back(), end - bounds_.back()));
  }
}

} // namespace shardroute::runtime::cuda
