// Pooled lookups. These kernels take an index as the user gave it. A bag whose length or offsets are
// bad is empty, and a bad position names no row, so that no input can lead them out of bounds.
// A call that has no bounds or no weights is given any other buffer in their place.

#ifndef SHARDROUTE_KERNELS_BAGS_BAGS_TD
#define SHARDROUTE_KERNELS_BAGS_BAGS_TD

include "Description.td"

def BagInputs : Argument<"BagInputs">;

// An index of `entries` positions among `extent` rows, divided into `count` bags. A bag is a row of
// `rowEntries` entries, the front of such a row, or what lies between two offsets into it. Each of
// the `indexRows` has equally many offsets, and a flat index is one row.
def BagsParams : Params<(ins Word:$count, Word:$entries, Word:$rowEntries, Field<"Bounds">:$bounds,
    Word:$indexBytes, Word:$boundsBytes, Word:$extent, Word:$hasIgnore, Word:$ignore,
    Field<"int64_t", "1">:$indexRows)> {
  let members = "enum class Bounds : int64_t { Rows, Lengths, Offsets };";
}

// A check for the first bad length or offset, or else the first bad position in a bag. `scratch` is
// one word. With no `entries`, it reads only the bounds.
def CheckBagsParams : Params<(ins BagsParams:$bags, Word:$site)>;
def : Kernel<"check_bags", CheckBagsParams,
  (ins BagInputs:$inputs, Writes<"int64_t">:$scratch, StatusWord:$status)>;
def : Call<"check_bags", CheckBagsParams, (ins In:$index, In:$bounds, Writes<"int64_t">:$scratch)>;

// Copies the index to `positions`, with -1 for each entry that is ignored, bad or in no bag, and
// counts each bag's entries that are not ignored.
def BagEntriesParams : Params<(ins BagsParams:$bags, Word:$positionBytes,
  // The number of an entry's bag takes the place of its position.
  Word:$givesBags)>;
def : Kernel<"bag_entries", BagEntriesParams,
  (ins BagInputs:$inputs, Out:$positions, Writes<"int64_t">:$counts)>;
def : Call<"bag_entries", BagEntriesParams,
  (ins In:$index, In:$bounds, Out:$positions, Writes<"int64_t">:$counts)>;

// Pools the rows of `table` [rows, width], which are those from `firstRow` on, into `pooled`
// [bags, width], in the order of each bag's entries. Other rows count towards a mean, and are minus
// infinity to a maximum. A bag that has only ignored entries gives zeros.
def PoolParams : Params<(ins BagsParams:$bags, Field<"Pooling">:$pooling, Word:$weighted,
  Word:$firstRow, Word:$rows, Word:$width, Elements:$type, Word:$widenF32,
  // The result has the accumulator's type.
  Word:$subtotals,
  // The table has a row for each entry instead, and `rows` is the extent.
  Word:$gathered)>;
def : Kernel<"pool", PoolParams, (ins In:$table, BagInputs:$inputs, Out:$pooled)>;

// The same for bags that may be long. Other threads first pool each aligned chunk of entries that lies
// within one bag, so the order of a sum follows from the bags alone.
def : GpuKernel<"pool_long", PoolParams, (ins In:$table, BagInputs:$inputs, Out:$pooled, OutBytes:$scratch)>;

// The same from the rows that the table's bounds name. Gives what `take_from_parts` does.
def : Kernel<"pool_parts", PoolParams,
    (ins Argument<"const PartedTable &">:$table, BagInputs:$inputs, Out:$pooled)> {
  let result = "int64_t";
  let runsOnCuda = false;
}

// The adjoint of a sum or a mean: an `accumulate` in which the addend of each entry is its bag's row
// of `list` [bags, width], times its weight or its share of the mean.
def UnpoolParams : Params<(ins PoolParams:$pool, Word:$fresh, Word:$freshBits)>;
def : Kernel<"unpool", UnpoolParams, (ins In:$list, BagInputs:$inputs, Target:$target, OutBytes:$scratch)>;

// Sets each entry's row beside its bag's row of `probes`. For a sum, `found` has the dot product for each
// entry, in the accumulator's type, or zero. For a maximum, it has an i64 for each element of `probes`:
// the place in its index row of the first entry that equals it or is NaN, or else `rowEntries`.
def : Kernel<"probe", PoolParams, (ins In:$table, BagInputs:$inputs, In:$probes, Out:$found)>;

// The bounds of the owners' rows follow, and give `firstRow`. There is one owner for a local table.
def PoolCall : Params<(ins PoolParams:$params, Word:$owners)>;
def : Call<"pool", PoolCall, (ins In:$table, In:$index, In:$bounds, In:$weights, Out:$pooled)>;
def : Call<"pool_long", PoolCall,
  (ins In:$table, In:$index, In:$bounds, In:$weights, Out:$pooled, OutBytes:$scratch)>;
def : Call<"probe", PoolCall, (ins In:$table, In:$index, In:$probes, In:$bounds, Out:$found)>;
def UnpoolCall : Params<(ins UnpoolParams:$params, Word:$owners)>;
def : Call<"unpool", UnpoolCall,
  (ins Out:$table, In:$index, In:$list, In:$bounds, In:$weights, OutBytes:$scratch)>;

#endif
