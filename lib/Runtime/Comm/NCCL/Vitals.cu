#include "Comm/NCCL/Vitals.h"

#include "Device/CUDA/Launch.cuh"

namespace shardroute::runtime::cuda {
namespace {

__global__ void storeExchange(Vitals *vitals, HostWord exchange) {
  if (threadNumber() > 0)
    return;
  __stwt(&vitals->exchange, exchange);
  __stwt(&vitals->hasMoved, HostWord{1});
}

__global__ void storeFirstAbort(Vitals *vitals, HostWord *aborts) {
  if (threadNumber() > 0)
    return;
  HostWord first = __ldcv(&vitals->ownAbort);
  for (int word = 0; word <= mostRelayNeighbours && first == 0; ++word)
    first = aborts[word];
  aborts[0] = first;
  __stwt(&vitals->knownAbort, first);
}

} // namespace

cudaError_t markExchange(cudaStream_t stream, Vitals *vitals, const char *name) {
  return launch(stream, 1, storeExchange, vitals, reinterpret_cast<uintptr_t>(name));
}

cudaError_t mergeAborts(cudaStream_t stream, Vitals *vitals, HostWord *aborts) {
  return launch(stream, 1, storeFirstAbort, vitals, aborts);
}

} // namespace shardroute::runtime::cuda
