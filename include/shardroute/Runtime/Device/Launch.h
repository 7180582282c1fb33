// Kernels that the compiler generates, as the runtime sees them.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace shardroute::runtime {

/// A kernel's parameters have 4 KiB, and each takes at most a word.
inline constexpr int64_t maxKernelArguments = 512;

/// A program's kernels are numbered from 0.
inline std::string kernelName(int64_t number) {
  return "shardroute_kernel_" + std::to_string(number);
}

struct LoadedKernels {
  /// The device's handle for each.
  std::vector<void *> handles;
  /// Unloads them when dropped, by which time they must have run. It may outlive its device.
  std::shared_ptr<void> owner;
};

} // namespace shardroute::runtime
