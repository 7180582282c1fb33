// Loading PTX, and launching its kernels.

#include "CudaModel/Model/DeviceCode.h"
#include "CudaModel/Model/Ptx/Ptx.h"
#include "CudaModel/Model/Streams.h"

#include <cstring>
#include <optional>
#include <set>

// NOLINTBEGIN(readability-identifier-naming): CUDA's handles point to structs of these names.

struct CUkern_st {
  cudaLibrary_t library;
  const cudamodel::ptx::Kernel *code;
  /// As under lazy loading, a kernel comes onto a GPU when it is first needed there.
  std::set<int> gpus;
};

struct CUlib_st {
  /// Empty once unloaded. The handle stays, so that a stale one is recognized.
  std::optional<cudamodel::ptx::Library> code;
  std::deque<CUkern_st> kernels;
};

// NOLINTEND(readability-identifier-naming)

namespace cudamodel {
namespace {

CUkern_st &loadedKernel(const void *handle) {
  auto &kernel = *static_cast<cudaKernel_t>(const_cast<void *>(handle));
  if (!kernel.library->code)
    fault("a kernel is used after its library has been unloaded");
  return kernel;
}

void bringOntoGpu(const ApiCall &call, CUkern_st &kernel) {
  if (!kernel.gpus.insert(thisThread().gpu).second)
    return;
  if (thisThread().runRange > 0)
    fault("a kernel is loaded by its first launch, during Plan::run");
  forbidDuringCapture(call);
}

} // namespace
} // namespace cudamodel

using namespace cudamodel;

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code,
                                cudaJitOption * /*jitOptions*/, void ** /*jitOptionsValues*/,
                                unsigned /*numJitOptions*/, cudaLibraryOption * /*libraryOptions*/,
                                void ** /*libraryOptionValues*/, unsigned /*numLibraryOptions*/) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  if (!machine().settings.acceptsPtx)
    return cudaErrorInvalidPtx;
  *library = &immortal<std::deque<CUlib_st>>().emplace_back();
  (*library)->code = ptx::parse(static_cast<const char *>(code));
  ++machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  ApiCall call(__func__);
  call.forbidDuringRun();
  forbidDuringCapture(call);
  if (!library->code)
    fault("cudaLibraryUnload of a library that has been unloaded");
  library->code.reset();
  --machine().liveResources;
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *pKernel, cudaLibrary_t library, const char *name) {
  ApiCall call(__func__);
  auto found = library->code.value().kernels.find(name);
  if (found == library->code->kernels.end())
    return cudaErrorSymbolNotFound;
  *pKernel = &library->kernels.emplace_back(CUkern_st{library, &found->second});
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attr, const void *func) {
  ApiCall call(__func__);
  CUkern_st &kernel = loadedKernel(func);
  bringOntoGpu(call, kernel);
  *attr = {};
  attr->localSizeBytes = kernel.code->localBytes;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
  std::vector<uint64_t> values;
  {
    ApiCall call(__func__);
    CUkern_st &kernel = loadedKernel(func);
    bringOntoGpu(call, kernel);
    if (blockDim.x > kernel.code->mostBlockThreads)
      return cudaErrorInvalidValue;
    values = kernel.code->values;
    for (const ptx::Kernel::Parameter &parameter : kernel.code->parameters)
      std::memcpy(&values[parameter.slot], *args++, parameter.bytes);
  }
  return enqueueKernel({gridDim, blockDim, sharedMem, stream}, nullptr, [=](int gpu) {
    const CUkern_st &kernel = loadedKernel(func);
    ptx::run({*kernel.library->code, *kernel.code, gpu, gridDim.x, blockDim.x, values});
  });
}
