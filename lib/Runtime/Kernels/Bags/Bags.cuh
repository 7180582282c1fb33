// Finding the entries of a bag, and the bag of an entry.
#pragma once

#include "Kernels/Common/Arithmetic.cuh"

namespace shardroute::runtime::cuda {

/// What one thread sees of an index. If offsets decrease, the two directions may disagree, but both
/// stay in bounds.
struct Bags {
  struct Entries {
    int64_t begin, end;
  };

  __device__ int64_t position(int64_t entry) const {
    return loadInteger(index, params.indexBytes, entry);
  }
  __device__ int64_t bound(int64_t i) const { return loadInteger(bounds, params.boundsBytes, i); }
  __device__ int64_t rowBags() const { return params.count / params.indexRows; }
  __device__ bool isAsked(int64_t position) const {
    return !params.hasIgnore || position != params.ignore;
  }

  /// The entry's row among the `rows` from `first` on, or -1.
  __device__ int64_t rowOf(int64_t entry, int64_t first, int64_t rows) const {
    const int64_t found = position(entry);
    return isAsked(found) && found >= first && found - first < rows ? found - first : -1;
  }

  __device__ Entries entriesOf(int64_t bag) const {
    if (params.bounds == BagsParams::Bounds::Offsets) {
      const int64_t row = params.indexRows == 1 ? 0 : bag / rowBags(),
                    first = row * params.rowEntries;
      const int64_t begin = bound(bag + row), end = bound(bag + row + 1);
      return begin >= 0 && begin <= end && end <= params.rowEntries
                 ? Entries{first + begin, first + end}
                 : Entries{};
    }
    const int64_t begin = bag * params.rowEntries;
    const int64_t length =
        params.bounds == BagsParams::Bounds::Rows ? params.rowEntries : bound(bag);
    return {begin, begin + (length >= 0 && length <= params.rowEntries ? length : 0)};
  }

  /// -1 if no bag covers the entry.
  __device__ int64_t bagOf(int64_t entry) const {
    if (params.count == 0)
      return -1;
    const int64_t row = entry / params.rowEntries, place = entry - row * params.rowEntries;
    int64_t bag = row;
    if (params.bounds == BagsParams::Bounds::Offsets) {
      bag *= rowBags();
      for (int64_t left = rowBags(); left > 1; left -= left / 2)
        bag += bound(row + bag + left / 2) <= place ? left / 2 : 0;
    }
    const Entries entries = entriesOf(bag);
    return entry >= entries.begin && entry < entries.end ? bag : -1;
  }

  /// The bag's entries that are not ignored.
  __device__ int64_t askedOf(int64_t bag) const {
    const Entries entries = entriesOf(bag);
    int64_t asked = entries.end - entries.begin;
    for (int64_t entry = entries.begin; params.hasIgnore && entry < entries.end; ++entry)
      asked -= !isAsked(position(entry));
    return asked;
  }

  BagsParams params;
  const void *index, *bounds;
};

/// Gives each entry its row of the table and its bag, or -1, and for a mean each bag its count.
cudaError_t listEntries(cudaStream_t stream, const PoolParams &params, BagInputs inputs,
                        int64_t slotBytes, void *rows, void *bags, void *counts);

/// As `withArithmetic`, for the table's floats.
template <typename Body>
cudaError_t withFloats(const PoolParams &params, int64_t alignment, Body body) {
  return withArithmetic(params.type, params.widenF32, alignment, [&](auto math) {
    if constexpr (std::is_floating_point_v<typename decltype(math)::Scalar::Wide>)
      return body(math);
    else
      return cudaErrorInvalidValue;
  });
}

} // namespace shardroute::runtime::cuda
