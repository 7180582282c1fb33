// Memory that GPUs map, at addresses that are only numbers. All of this needs the machine's lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudamodel {

/// The latest accesses to one byte, each as a GPU and its clock at the time.
struct History {
  struct Access {
    uint32_t gpu : 8, clock : 24;
  } write, read;
};

struct MappedBytes {
  std::byte *storage;
  History *history;
  /// The GPU whose memory it is.
  int gpu;
};

bool isVirtual(const void *address);

/// A fault unless the range lies in one mapping that `gpu` may use.
MappedBytes resolveVirtual(int gpu, const void *address, size_t bytes);

} // namespace cudamodel
