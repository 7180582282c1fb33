#include "CudaModel/PlantedKernels.h"

#include "Device/CUDA/Launch.cuh"

namespace cudamodel {
namespace {

using namespace shardroute::runtime::cuda;

__global__ void copyKernel(int count, int *to, const int *from) {
  if (threadNumber() < count)
    to[threadNumber()] = from[threadNumber()];
}

__global__ void addKernel(int rival, int *sum) {
  if (threadNumber() == 0 || threadNumber() == rival)
    *sum += 1;
}

} // namespace

cudaError_t copyWords(cudaStream_t stream, int count, int *to, const int *from) {
  return launch(stream, count, copyKernel, count, to, from);
}

cudaError_t addWithoutAtomics(cudaStream_t stream, bool acrossBlocks, int *sum) {
  const int rival = acrossBlocks ? blockThreads : 1;
  return launch(stream, rival + 1, addKernel, rival, sum);
}

cudaError_t launchNoBlocks(cudaStream_t stream) {
  cudaLaunchConfig_t config{.gridDim = dim3(0), .blockDim = dim3(1), .stream = stream};
  return cudaLaunchKernelEx(&config, addKernel, 0, nullptr);
}

} // namespace cudamodel
