// The functions of cuBLAS that the backend calls.
#pragma once

#include "shardroute/Status.h"

#include <cublas_v2.h>

namespace shardroute::runtime::cuda {

struct CublasLibrary {
  decltype(&cublasCreate_v2) create;
  decltype(&cublasDestroy_v2) destroy;
  decltype(&cublasSetStream_v2) setStream;
  decltype(&cublasSetWorkspace_v2) setWorkspace;
  decltype(&cublasSgemmStridedBatched) multiplyF32;
  decltype(&cublasDgemmStridedBatched) multiplyF64;
  decltype(&cublasGetStatusString) describe;
};

/// cuBLAS is hundreds of megabytes, so only a process that multiplies loads it. It stays loaded.
Result<CublasLibrary> loadCublas();

} // namespace shardroute::runtime::cuda
