// Sums in a fixed order. A scatter-add is a stable sort, and then a sum of each row's segment.

#ifndef SHARDROUTE_KERNELS_SUMS_SUMS_TD
#define SHARDROUTE_KERNELS_SUMS_SUMS_TD

include "Description.td"

// Sorts the `count` slots by the row that they name among `rows`, stably. The order is [2, count]
// in the slots' type: the rows, and the entry that each came from. Filler is dropped, and the places
// after the last pair have the row -1. An order serves only the kind of device that sorted it.
def SortParams : Params<(ins Word:$count, Word:$rows, Word:$slotBytes, Word:$wrap)>;
def : KernelCall<"sort", SortParams, (ins In:$slots, Out:$order, Out:$scratch)>;

// Adds the entries of `list` [outer, count, width] to the rows of `table` [outer, rows, width] as an
// order pairs them. Each row's sum is narrowed once, and depends on nothing but the inputs. Rows
// that the order does not name are not touched.
def AccumulateParams : Params<(ins Word:$outer, Word:$rows, Word:$count, Word:$width,
  Word:$slotBytes, Elements:$type,
  // Sum f32 in f64. f16 and bf16 are always summed in f32.
  Word:$widenF32,
  // The table is not read. It counts as holding the low bytes of `freshBits` in every element, and
  // all of it is written.
  Word:$fresh, Word:$freshBits,
  // The last entries are this many received units, and `list` has only those before them.
  Word:$units,
  // Any but a sum takes the elements for integers, and their own type's `infinityBits`.
  Field<"Combiner">:$combiner, Word:$infinity)>;
def : Kernel<"accumulate", AccumulateParams,
  (ins In:$list, Argument<"ReceivedUnits">:$received, In:$order, Target:$target, Out:$scratch)>;
def : Call<"accumulate", AccumulateParams, (ins Out:$table, In:$order, In:$list, Out:$scratch)>;

// The same for the addends of `count` ranks, in the order of the ranks. It permutes `all`. The
// table's first row is `firstRow` in their orders. `received` is null, or has each rank's units, in
// place of `params.units`.
def : Kernel<"accumulate_parts", AccumulateParams, (ins Writes<"Addends">:$all,
    Argument<"const ReceivedUnits *">:$received, Argument<"int64_t">:$count,
    Argument<"int64_t">:$firstRow, Target:$target)> {
  let runsOnCuda = false;
}

// Sums like `accumulate`, with a row for each request, and writes each sum to the request's `units`
// within `output`. A sum starts from -0.0, so that of a request which the order does not name
// changes nothing. Other units are not written.
def : Kernel<"subtotal", AccumulateParams,
  (ins In:$list, In:$order, In:$units, Out:$output, Out:$scratch)>;

// Reduces [terms, count] to [count], in order. f16 and bf16 are combined in f32.
def ReduceParams : Params<(ins Word:$terms, Word:$count, Elements:$type, Combiner:$reduction,
  // The terms, or the result, are in the type in which they are combined.
  Word:$wideTerms, Word:$wideResult)>;
def : Kernel<"reduce", ReduceParams, (ins In:$terms, Out:$result)>;

#endif
