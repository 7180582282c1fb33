// Finding the owner of each position of an index.
//
// A row is named by its slot, a 32- or 64-bit integer. Among R rows, slot s names row s if
// 0 <= s < R and, for a kernel that wraps, row s + R if -R <= s < 0. Every other slot is filler,
// and names nothing. So a slot keeps the sign of its position, one route serves ops that wrap and
// ops that do not, and no slot can lead a kernel out of bounds.

#ifndef SHARDROUTE_KERNELS_ROUTING_ROUTING_TD
#define SHARDROUTE_KERNELS_ROUTING_ROUTING_TD

include "Description.td"

def Faults : Writes<"RouteFaults">;

def RouteParams : Params<(ins Word:$count, Word:$indexBytes, Word:$slotBytes,
  // The rows of the whole table.
  Word:$extent,
  Word:$hasIgnore, Word:$ignore)>;

// Owner p has the rows [bounds[p], bounds[p + 1]), which need not cover the table. `requests[p, i]`
// becomes the slot of position i among the rows of owner p, and `owners[i]` the slot of its owner
// among all owners. Where there is none, both get their type's minimum. `owners` may be null.
def : Kernel<"route", RouteParams,
  (ins Bounds:$bounds, In:$index, Out:$requests, Writes<"int32_t">:$owners, Faults:$faults)>;

// The bounds of the owners' rows follow. There is one owner for a local table.
def RouteCall : Params<(ins RouteParams:$params, Word:$owners)>;
def : Call<"route", RouteCall,
  (ins In:$index, Out:$requests, Writes<"int32_t">:$owners, Faults:$faults)>;
// Routes to this rank's own rows alone.
def : Call<"locate", RouteCall, (ins In:$index, Out:$slots, Faults:$faults)>;

// Counts one check as passed, or records the fault that a route has for an op with or without
// `wrap`. The status word keeps its first fault.
def CheckParams : Params<(ins Word:$wrap, Word:$extent, Word:$site)>;
def : Kernel<"check", CheckParams, (ins Reads<"RouteFaults">:$faults, StatusWord:$status)>;
def : Call<"check", CheckParams, (ins Reads<"RouteFaults">:$faults)>;

// Positions, and the handle of the place at which a bad one is reported. With none, they are slots.
def CheckedIndex : Params<(ins RouteParams:$route, Word:$wrap, Word:$site)>;

// A `take` by positions, which records the first bad one. It does not count as a check that passed.
def LookupParams : Params<(ins CheckedIndex:$index, Word:$outer, Word:$rowBytes)>;
def : GpuKernel<"lookup", LookupParams, (ins In:$table, In:$index, Out:$list, StatusWord:$status)>;
def : Call<"lookup", LookupParams, (ins In:$table, In:$index, Out:$list)>;

// Raises `*peak` to `*needed`, and is then a check that no more than `capacity` was needed.
def CapacityParams : Params<(ins Word:$capacity, Word:$positions, Word:$site)>;
def : Kernel<"check_capacity", CapacityParams,
  (ins Reads<"int64_t">:$needed, Writes<"int64_t">:$peak, StatusWord:$status)>;
def : Call<"check_capacity", CapacityParams, (ins InBytes:$buckets)>;

#endif
