// Copying rows. Kernels see a table as [outer, rows, row]: the dimensions before the indexed one,
// that one, and those after it.

#ifndef SHARDROUTE_KERNELS_ROWS_ROWS_TD
#define SHARDROUTE_KERNELS_ROWS_ROWS_TD

include "Description.td"

// Entry i of a list [outer, count, row] corresponds to the table's row that slot i names.
def RowsParams : Params<(ins Word:$outer, Word:$rows, Word:$count, Word:$rowBytes, Word:$slotBytes,
  Word:$wrap,
  // The table is [outer, rows, count, row] instead, and entry i corresponds to [:, row, i].
  Word:$perEntry,
  // For `take`: the entry of a slot that is filler is zeroed, instead of being left unwritten.
  Word:$zeroFiller,
  // The table lacks this many of the rows at its front and its back. Their slots are filler.
  Word:$absentFront, Word:$absentBack,
  // For `take` without `perEntry`: the list is [count, outer, row] instead.
  Word:$listByEntry,
  LoggedElements:$type)>;

def : KernelCall<"take", RowsParams, (ins In:$table, In:$slots, Out:$list)>;
// The inverse of `take` with `perEntry`, under which no two entries share a place.
def : KernelCall<"put", RowsParams, (ins In:$list, In:$slots, Out:$table)>;

// A `take` with zeros for filler, from a table whose parts lie in the memory of several ranks.
// Gives the bytes that it has read of other parts than the rank's own.
def : Kernel<"take_from_parts", RowsParams,
    (ins Argument<"const PartedTable &">:$table, In:$slots, Out:$list)> {
  let result = "int64_t";
  let runsOnCuda = false;
}

// A `take` by `places`, which name the `rows` of `table`, and then the `room` rows of `fetched`
// [request, outer, row]. Filler gives zeros. `fetched` may end after the last request.
def MergeParams : Params<(ins Word:$outer, Word:$rows, Word:$room, Word:$count, Word:$rowBytes,
  Word:$slotBytes, Word:$wrap, LoggedElements:$type)>;
def : Kernel<"merge", MergeParams, (ins In:$table, In:$fetched, In:$places, Out:$list)>;

#endif
