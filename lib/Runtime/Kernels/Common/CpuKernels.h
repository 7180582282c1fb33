// The CPU's hot kernels. Their sources are compiled once for each instruction set, into the
// namespace SHARDROUTE_ISA, and the device picks a table when it is made.
//
// The linker keeps one copy of an inline function, which could be the AVX2 one. So those sources
// share no inline code with the rest of the program, beyond one-liners that never stay out of line.
#pragma once

#include "shardroute/Runtime/BagParams.h"
#include "shardroute/Runtime/BucketParams.h"

#include <cstddef>
#include <cstdint>

namespace shardroute::runtime::cpu {

/// A table whose part p has the rows [bounds[p], bounds[p + 1]).
struct PartedTable {
  struct Part {
    const std::byte *data;
    /// The bytes from one outer index to the next, and from one row to the next.
    int64_t outerPitch, rowPitch;
  };
  const Part *parts;
  const int64_t *bounds;
  int64_t count;
  /// The part whose rows are not traffic.
  int64_t own;
};

/// One rank's `count` addends, and their sorted order.
struct Addends {
  const void *order;
  const void *list;
  int64_t count;
  int64_t rank;
  /// `accumulate` sets these to the places in the order that name the table's rows.
  int64_t begin, end;
  /// How far it has come.
  int64_t next;
  uint64_t head;
  /// If set, the order's entries are rows of this, and there is no list.
  const PartedTable *source;
  /// Null, or for each entry the row of the list that it adds. Entries may then share a row.
  const void *listRows;
  /// Null, or for each entry a factor in the accumulator's type. Only with `listRows`.
  const void *scales;
};

struct BagFault {
  bool found;
  FaultKind kind;
  /// As in `Fault`.
  int64_t position, extent;
};

/// See `Device` for the arguments.
struct Kernels {
  void (*route)(const RouteParams &, const int64_t *bounds, int64_t ownerCount, const void *index,
                void *requests, int32_t *owners, RouteFaults *faults);
  void (*take)(const RowsParams &, const void *table, const void *slots, void *list);
  void (*put)(const RowsParams &, const void *list, const void *slots, void *table);
  void (*sort)(const SortParams &, const void *slots, void *order, void *scratch);
  /// Adds all `count` ranks' addends in the order of their ranks, and permutes `all`. The table's
  /// first row is `firstRow` in their orders.
  void (*accumulate)(const AccumulateParams &, Addends *all, int64_t count, ReceivedUnits,
                     int64_t firstRow, void *table);
  void (*reduce)(const ReduceParams &, const void *terms, void *result);
  void (*bucket)(const BucketParams &, const int64_t *rowBounds, const int64_t *roomBounds,
                 const void *index, BucketOutputs, void *scratch);
  /// A `take` with zeros for filler. Returns the bytes that it read from other parts than the own.
  int64_t (*takeFromParts)(const RowsParams &, const PartedTable &, const void *slots, void *list);
  void (*split)(const SplitParams &, const void *places, void *own, void *remote);
  void (*expand)(const ExpandParams &, const int64_t *bounds, int64_t buckets, const void *requests,
                 ExpandOutputs);
  void (*subtotal)(const AccumulateParams &, const void *list, const void *order, const void *units,
                   void *output);
  BagFault (*findBagFault)(const BagsParams &, BagInputs);
  void (*bagEntries)(const BagEntriesParams &, BagInputs, void *positions, int64_t *counts);
  /// The table's bounds say which rows it has. Returns what `takeFromParts` does.
  int64_t (*pool)(const PoolParams &, const PartedTable &, BagInputs, void *pooled);
  /// Lists the row and the bag of each entry that names a row of the table, and its factor if there
  /// are weights or a mean. Returns their number.
  int64_t (*listEntries)(const PoolParams &, BagInputs, int64_t slotBytes, void *rows, void *bags,
                         void *scales);
};

namespace portable {
extern const Kernels kernels;
} // namespace portable

namespace avx2 {
extern const Kernels kernels;
} // namespace avx2

} // namespace shardroute::runtime::cpu
