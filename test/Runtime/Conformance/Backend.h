// What a backend gives the conformance suite, and the suite's helpers.
#pragma once

#include "Support/StatusMatchers.h"
#include "shardroute/Runtime/World/Rank.h"

#include <functional>
#include <numeric>
#include <random>
#include <vector>

namespace shardroute::runtime {

/// With which a suite tells ctest that this machine can run none of it.
inline constexpr int skippedExitCode = 77;

/// Runs `body` on each rank of a new world, of at most five ranks. A machine that lacks the devices
/// for that marks the test as skipped.
void onWorlds(int ranks, const std::function<void(World &)> &body,
              const WorldOptions &options = {});

/// Runs `body` on each variant of the backend's device.
void onDevices(const std::function<void(Device &)> &body);

inline void onRanks(int ranks, const std::function<void(Rank &)> &body,
                    const WorldOptions &options = {}) {
  onWorlds(ranks, [&](World &world) { body(*world.impl()); }, options);
}

/// For backends whose ranks are threads. The worlds outlive them, so that a rank that returns early
/// looks stalled, as under MPI.
inline void onThreads(const std::vector<World> &worlds, const std::function<void(World &)> &body) {
  auto runRank = [&](World &world) {
    body(world);
    return Status();
  };
  EXPECT_THAT(runOnThreads(worlds, runRank), isOk());
}

inline void onWorldsOfAllSizes(const std::function<void(Rank &)> &body) {
  for (int ranks : {1, 2, 3, 5})
    onRanks(ranks, body);
}

template <typename T>
class DeviceArray {
public:
  DeviceArray(Device &device, const std::vector<T> &values)
      : device(device), count(values.size()), buffer(valueOf(device.allocate(bytes()))) {
    write(values);
  }
  DeviceArray(Device &device, int64_t count, T value = {})
      : DeviceArray(device, std::vector<T>(count, value)) {}

  T *data() const { return reinterpret_cast<T *>(buffer.get()); }
  std::byte *raw() const { return buffer.get(); }

  /// Valid as long as `info` is.
  DLTensor view(const TensorInfo &info) const {
    return {raw(), device.location(), static_cast<int>(info.shape.size()), info.dtype,
            const_cast<int64_t *>(info.shape.data())};
  }

  /// Overwrites the first elements.
  void write(const std::vector<T> &values) {
    EXPECT_THAT(device.upload(buffer.get(), values.data(), values.size() * sizeof(T)), isOk());
  }

  std::vector<T> read() const {
    std::vector<T> values(count);
    EXPECT_THAT(device.download(values.data(), buffer.get(), bytes()), isOk());
    return values;
  }

private:
  int64_t bytes() const { return static_cast<int64_t>(count * sizeof(T)); }

  Device &device;
  size_t count;
  Buffer buffer;
};

inline constexpr DLTensor noTensor{nullptr, {kDLCPU, 0}};

/// Zeroed i32 tensors. As a caller would, it gives nothing for those that are absent.
struct LocalTensors {
  LocalTensors(World &world, const std::vector<TensorInfo> &infos) {
    for (const TensorInfo &info : infos) {
      arrays.emplace_back(world.impl()->device(), info.present ? product(info.shape) : 0);
      views.push_back(info.present ? arrays.back().view(info) : noTensor);
    }
  }

  std::vector<DeviceArray<int32_t>> arrays;
  std::vector<DLTensor> views;
};

/// The same numbers from [low, high] on every rank and in every run.
template <typename T>
std::vector<T> randomValues(int64_t count, int64_t low, int64_t high) {
  std::mt19937_64 generator(count + high);
  std::vector<T> values(count);
  for (T &value : values)
    value = static_cast<T>(low + static_cast<int64_t>(generator() % (high - low + 1)));
  return values;
}

/// This rank's part of a tensor that is cut along its first dimension.
template <typename T>
std::vector<T> partOf(const std::vector<T> &whole, const TensorInfo &info) {
  int64_t width = std::ssize(whole) / info.wholeShape[0];
  std::vector<T> part;
  for (Span span : info.spans[0])
    part.insert(part.end(), whole.begin() + span.start * width, whole.begin() + span.end() * width);
  return part;
}

/// The row-major place in the whole tensor of each element of a part.
inline std::vector<int32_t> placesOf(const Shape &whole, const Part &part) {
  std::vector<int32_t> places(part.present);
  for (size_t dim = 0; dim < whole.size(); ++dim) {
    std::vector<int32_t> inner;
    for (int32_t outer : places)
      for (Span span : part.dims[dim])
        for (int64_t position = span.start; position < span.end(); ++position)
          inner.push_back(static_cast<int32_t>(outer * whole[dim] + position));
    places = std::move(inner);
  }
  return places;
}

/// The row that a slot names, or -1.
inline int64_t rowOf(int64_t slot, int64_t rows, bool wrap) {
  int64_t row = wrap && slot < 0 ? slot + rows : slot;
  return row >= 0 && row < rows ? row : -1;
}

} // namespace shardroute::runtime
