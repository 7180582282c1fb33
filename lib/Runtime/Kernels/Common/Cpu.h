// What the kernels of one instruction set share.
#pragma once

#include "Kernels/Common/CpuKernels.h"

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

void route(const RouteParams &params, const int64_t *bounds, int64_t ownerCount, const void *index,
           void *requests, int32_t *owners, RouteFaults *faults);
void take(const RowsParams &params, const void *table, const void *slots, void *list);
void put(const RowsParams &params, const void *list, const void *slots, void *table);
void sort(const SortParams &params, const void *slots, void *order, void *scratch);
void accumulate(const AccumulateParams &params, Addends *all, int64_t count, ReceivedUnits received,
                int64_t firstRow, void *table);
void reduce(const ReduceParams &params, const void *terms, void *result);
void bucket(const BucketParams &params, const int64_t *rowBounds, const int64_t *roomBounds,
            const void *index, BucketOutputs outputs, void *scratch);
int64_t takeFromParts(const RowsParams &params, const PartedTable &table, const void *slots,
                      void *list);
void split(const SplitParams &params, const void *places, void *own, void *remote);
void expand(const ExpandParams &params, const int64_t *bounds, int64_t buckets,
            const void *requests, ExpandOutputs outputs);
void subtotal(const AccumulateParams &params, const void *list, const void *order,
              const void *units, void *output);
BagFault findBagFault(const BagsParams &params, BagInputs inputs);
void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions, int64_t *counts);
int64_t pool(const PoolParams &params, const PartedTable &table, BagInputs inputs, void *pooled);
int64_t listEntries(const PoolParams &params, BagInputs inputs, int64_t slotBytes, void *rows,
                    void *bags, void *scales);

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
  // NOLINTBEGIN(modernize-avoid-c-arrays): see Kernels.h on shared inline code.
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
