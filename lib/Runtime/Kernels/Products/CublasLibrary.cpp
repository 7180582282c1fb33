#include "Kernels/Products/CublasLibrary.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Packages.h"

#include <dlfcn.h>

#include <array>

namespace shardroute::runtime::cuda {

Result<CublasLibrary> loadCublas() {
  const std::string name = concat("libcublas.so.", CUBLAS_VER_MAJOR);
  const std::array packaged = {concat("nvidia/cu", CUBLAS_VER_MAJOR, "/lib/", name),
                               concat("nvidia/cublas/lib/", name)};
  // One that PyTorch has loaded must not get a second beside it.
  void *handle = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (!handle)
    handle = dlopen(findInPackages(packaged).value_or(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  auto find = [&]<typename Function>(Function &function, const char *symbol) {
    return (function = reinterpret_cast<Function>(dlsym(handle, symbol))) != nullptr;
  };
  CublasLibrary library{};
  if (handle && find(library.create, "cublasCreate_v2") &&
      find(library.destroy, "cublasDestroy_v2") && find(library.setStream, "cublasSetStream_v2") &&
      find(library.setWorkspace, "cublasSetWorkspace_v2") &&
      find(library.multiplyF32, "cublasSgemmStridedBatched") &&
      find(library.multiplyF64, "cublasDgemmStridedBatched") &&
      find(library.describe, "cublasGetStatusString"))
    return library;
  return Status(StatusCode::Unavailable,
                concat("the program multiplies matrices, which needs ", name, " (", dlerror(),
                       "); pip install --upgrade ",
                       CUBLAS_VER_MAJOR == 12 ? "nvidia-cublas-cu12"
                                              : concat("'nvidia-cublas==", CUBLAS_VER_MAJOR, ".*'"),
                       ", or install the system's libcublas"));
}

} // namespace shardroute::runtime::cuda
