// What the CPU's kernels share. Their sources are compiled once for each instruction set, into the
// namespace SHARDROUTE_ISA, and a device picks one set when it is made.
//
// The linker keeps one copy of an inline function, which could be the AVX2 one. So these sources
// share no inline code with the rest of the program, beyond one-liners that never stay out of line.
// The test `cpu-kernels-apart` sees to that.
#pragma once

#include "shardroute/Runtime/Kernels/Kernels.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <type_traits>

#if __has_builtin(__builtin_unpredictable)
#define SHARDROUTE_UNPREDICTABLE(condition) __builtin_unpredictable(condition)
#else
#define SHARDROUTE_UNPREDICTABLE(condition) (condition)
#endif

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

#define GET_CPU_KERNELS
#include "shardroute/Runtime/Generated.inc"

/// What `accumulateParts` and `subtotal` do for a combiner other than the sum. The former has found
/// each rank's places.
void selectIntoRows(const AccumulateParams &params, const Addends *all,
                    const ReceivedUnits *received, int64_t count, int64_t firstRow, void *table);
void selectIntoUnits(const AccumulateParams &params, const void *list, const void *order,
                     const void *units, void *output);
/// What `accumulateParts` does for a target that has a step, likewise.
void stepRows(const AccumulateParams &params, Addends *all, const ReceivedUnits *received,
              int64_t count, int64_t firstRow, SumTarget target);

/// Counts one check as passed, or records its fault, unless an earlier one has failed.
inline void recordCheck(int64_t site, bool failed, Fault fault, Fault *status) {
  if (status->site != 0)
    return;
  fault.checksPassed = status->checksPassed;
  fault.site = site;
  if (failed)
    *status = fault;
  else
    ++status->checksPassed;
}

/// For arrays that are read seldom, where a branch on their width costs little.
inline int64_t loadInteger(const void *array, int64_t bytes, int64_t i) {
  return bytes == 4 ? static_cast<const int32_t *>(array)[i]
                    : static_cast<const int64_t *>(array)[i];
}

inline constexpr int64_t cacheLineBytes = 64;

/// Calls `body` with a zero of the signed integer type that is `bytes` wide, 4 or 8.
template <typename Body>
void withInteger(int64_t bytes, Body body) {
  if (bytes == 4)
    body(int32_t{});
  else
    body(int64_t{});
}

/// Notes the first bad positions, unless earlier ones have been noted.
template <typename Index>
void recordFaults(const RouteParams &params, const Index *index, int64_t count,
                  RouteFaults &faults) {
  for (int64_t entry = 0; entry < count && !faults.wrapped.found; ++entry) {
    int64_t position = index[entry];
    if (params.hasIgnore && position == params.ignore)
      continue;
    if (!faults.plain.found && (position < 0 || position >= params.extent))
      faults.plain = {1, position};
    if (position < -params.extent || position >= params.extent)
      faults.wrapped = {1, position};
  }
}

/// The last of `count` parts that starts at or before `row`, found without a branch.
inline int64_t partOf(const int64_t *bounds, int64_t count, int64_t row) {
  int64_t part = 0;
  for (; count > 1; count -= count / 2)
    part += SHARDROUTE_UNPREDICTABLE(bounds[part + count / 2] <= row) ? count / 2 : 0;
  return part;
}

/// Turns slots into rows without a branch.
template <typename Slot>
class SlotDecoder {
public:
  using Row = std::make_unsigned_t<Slot>;

  SlotDecoder(int64_t rows, bool wrap, int64_t absentFront = 0, int64_t absentBack = 0)
      : first(absentFront), present(rows - absentFront - absentBack), wrapBy(wrap ? rows : 0) {}

  /// Counted from the first that is present.
  Row row(Slot slot) const { return static_cast<Row>(slot) + (slot < 0 ? wrapBy : 0) - first; }
  bool exists(Row row) const { return row < present; }

private:
  Row first;
  Row present;
  Row wrapBy;
};

/// Starts loading the front of a row. The hardware follows a longer one by itself. It goes only as
/// far as the second cache, which can wait for many more lines at once than the first.
inline void prefetchRow(const void *row, int64_t bytes) {
  for (int64_t offset = 0; offset < std::min(bytes, 8 * cacheLineBytes); offset += cacheLineBytes)
    __builtin_prefetch(static_cast<const std::byte *>(row) + offset, /*write=*/0, /*locality=*/2);
}

/// How many rows ahead to prefetch, so that about 4 KiB are on their way.
inline int64_t prefetchDistance(int64_t rowBytes) {
  return 4096 / std::clamp<int64_t>(rowBytes, 128, 1024);
}

/// The entries that name a row, among a stretch of slots. Listing them first keeps the loops that
/// touch memory free of a branch which, with filler mixed in at random, cannot be predicted.
template <typename Slot>
class LiveEntries {
public:
  static constexpr int64_t capacity = 1024;

  void collect(const SlotDecoder<Slot> decoder, const Slot *slots, int64_t begin, int64_t end) {
    // Meshes give long stretches that are all live or all filler, which vector code handles.
    int32_t live = 0;
    for (int64_t entry = begin; entry < end; ++entry)
      live += decoder.exists(decoder.row(slots[entry]));
    count = live;
    first = begin;
    if (live == end - begin) {
      for (int32_t offset = 0; offset < live; ++offset) {
        rows[offset] = decoder.row(slots[begin + offset]);
        offsets[offset] = offset;
      }
    } else if (live > 0) {
      for (int32_t offset = 0, next = 0; next < live; ++offset) {
        rows[next] = decoder.row(slots[begin + offset]);
        offsets[next] = offset;
        next += decoder.exists(rows[next]);
      }
    }
  }

  int64_t size() const { return count; }
  int64_t row(int64_t live) const { return static_cast<int64_t>(rows[live]); }
  int64_t entry(int64_t live) const { return first + offsets[live]; }

private:
  int64_t count = 0;
  int64_t first = 0;
  // NOLINTBEGIN(modernize-avoid-c-arrays): see Common/Cpu.h on shared inline code.
  typename SlotDecoder<Slot>::Row rows[capacity];
  int32_t offsets[capacity];
  // NOLINTEND(modernize-avoid-c-arrays)
};

/// Calls `body(live, begin, end)` for each stretch [begin, end) of the slots, in order.
template <typename Slot, typename Body>
void forEachStretch(const SlotDecoder<Slot> decoder, const Slot *slots, int64_t count, Body body) {
  LiveEntries<Slot> live;
  for (int64_t begin = 0; begin < count; begin += live.capacity) {
    int64_t end = std::min(count, begin + live.capacity);
    live.collect(decoder, slots, begin, end);
    body(live, begin, end);
  }
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
