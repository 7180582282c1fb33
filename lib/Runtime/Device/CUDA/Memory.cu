// Copies and fills, where the CUDA runtime's own do not apply.

#include "Device/CUDA/Launch.cuh"

#include <array>
#include <cstring>

namespace shardroute::runtime::cuda {
namespace {

template <typename Unit>
__global__ void copyRuns(Space runs, int64_t toPitch, int64_t fromPitch, Unit *__restrict__ to,
                         const Unit *__restrict__ from) {
  if (threadNumber() >= runs.size)
    return;
  Space::Point at = runs.at(threadNumber());
  to[at.line * toPitch + at.column] = from[at.line * fromPitch + at.column];
}

template <typename Unit>
__global__ void fillUnits(int64_t count, Unit pattern, Unit *to) {
  if (threadNumber() < count)
    to[threadNumber()] = pattern;
}

} // namespace

cudaError_t copy(cudaStream_t stream, const CopyParams &params, void *to, const void *from) {
  if (params.runs == 0 || params.runBytes == 0)
    return cudaSuccess;
  if (params.runs == 1 ||
      (params.toPitch == params.runBytes && params.fromPitch == params.runBytes))
    return cudaMemcpyAsync(to, from, params.runs * params.runBytes, cudaMemcpyDeviceToDevice,
                           stream);
  // cudaMemcpy2DAsync limits the pitch to 2 GiB.
  int64_t bytes = commonAlignment(to, from, params.runBytes, params.toPitch, params.fromPitch);
  Space runs(1, params.runs, params.runBytes / bytes);
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, runs.size, copyRuns<decltype(unit)>, runs, params.toPitch / bytes,
                  params.fromPitch / bytes, to, from);
  });
}

cudaError_t fill(cudaStream_t stream, const FillParams &params, void *to) {
  int64_t total = params.count * params.elementBytes;
  if (total == 0)
    return cudaSuccess;
  if (params.elementBytes == 1 || params.bits == 0)
    return cudaMemsetAsync(to, static_cast<uint8_t>(params.bits), total, stream);

  std::array<uint8_t, widestAccess> pattern{};
  for (int byte = 0; byte < widestAccess; ++byte)
    pattern[byte] = static_cast<uint8_t>(params.bits >> (8 * (byte % params.elementBytes)));
  int64_t bytes = commonAlignment(to, total);
  return withUnit(bytes, [&](auto unit) {
    std::memcpy(&unit, pattern.data(), sizeof(unit));
    return launch(stream, total / bytes, fillUnits<decltype(unit)>, total / bytes, unit, to);
  });
}

} // namespace shardroute::runtime::cuda
