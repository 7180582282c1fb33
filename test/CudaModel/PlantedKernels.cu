#include "CudaModel/PlantedKernels.h"

#include "Device/CUDA/Window.cuh"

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

namespace {

using namespace shardroute::runtime;

__global__ void touch(Mates mates, bool writes) {
  if (threadNumber() > 0)
    return;
  auto *word = inWindow<uint64_t>(mates, 1, windowHeaderBytes);
  writes ? storeShared<uint64_t>(word, 1) : static_cast<void>(loadShared(word));
}

__global__ void meet(Mates mates, uint64_t epoch) {
  if (threadNumber() > 0)
    return;
  // The last seat is free, and zero.
  auto flagOf = [&](int mate) {
    return &inWindow<WindowHeader>(mates, mate, 0)->seats[mostMates - 1].arrived;
  };
  storeRelease(flagOf(1 - mates.self), epoch);
  while (loadAcquire(flagOf(mates.self)) < epoch)
    __nanosleep(1);
}

} // namespace

void touchWindow(cudaStream_t stream, const Mates &mates, bool writes) {
  launch(stream, 1, touch, mates, writes);
}

void meetAtEpoch(cudaStream_t stream, const Mates &mates, uint64_t epoch) {
  launch(stream, 1, meet, mates, epoch);
}

} // namespace cudamodel
