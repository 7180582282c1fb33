// Device memory that other GPUs and processes can map, by the driver's own calls.
#pragma once

#include "shardroute/Status.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

namespace shardroute::runtime::cuda {

/// Owns a file descriptor.
class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor &&other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

private:
  int number_;
};

/// Sizes below are multiples of this.
Result<int64_t> mappingGranularity(int gpu);

/// New memory on `gpu`, which lasts while it has a descriptor or a mapping.
Result<Descriptor> createExportable(int gpu, int64_t bytes);

/// Addresses at which one GPU sees memory, its own or another's. They are backed from the front.
class AddressRange {
public:
  static Result<std::unique_ptr<AddressRange>> reserve(int gpu, int64_t bytes);
  AddressRange(const AddressRange &) = delete;
  AddressRange &operator=(const AddressRange &) = delete;
  ~AddressRange();

  std::byte *data() const;

  /// These two may wait for the GPU.
  Status append(const Descriptor &memory, int64_t bytes);
  void truncate(int64_t bytes);

private:
  AddressRange(int gpu, uint64_t start, int64_t bytes) : gpu_(gpu), start_(start), bytes_(bytes) {}

  int gpu_;
  uint64_t start_;
  int64_t bytes_;
  /// Of the pieces that have been appended.
  std::vector<int64_t> bounds_ = {0};
};

} // namespace shardroute::runtime::cuda
