// The CPU's hot kernels. Their sources are compiled once for each instruction set, into the
// namespace SHARDROUTE_ISA, and the device picks a table when it is made.
//
// The linker keeps one copy of an inline function, which could be the AVX2 one. So those sources
// share no inline code with the rest of the program, beyond one-liners that never stay out of line.
#pragma once

#include "shardroute/Runtime/KernelParams.h"

#include <cstdint>

namespace shardroute::runtime::cpu {

/// See `Device` for the arguments.
struct Kernels {
  void (*route)(const RouteParams &, const int64_t *bounds, int64_t ownerCount, const void *index,
                void *requests, int32_t *owners, RouteFaults *faults);
  void (*take)(const RowsParams &, const void *table, const void *slots, void *list);
  void (*put)(const RowsParams &, const void *list, const void *slots, void *table);
  void (*sort)(const SortParams &, const void *slots, void *order, void *scratch);
  void (*accumulate)(const AccumulateParams &, const void *list, const void *order, void *table);
  void (*reduce)(const ReduceParams &, const void *terms, void *result);
};

namespace portable {
extern const Kernels kernels;
} // namespace portable

namespace avx2 {
extern const Kernels kernels;
} // namespace avx2

} // namespace shardroute::runtime::cpu
