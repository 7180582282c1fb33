// Gathers and adds among the GPUs of a node, through their windows. Scratch.h has the layouts.
//
// Rows count from the first of the node. `bounds` are those of the mates' rows. `cleared` is memory
// that holds zeros between visits.
#ifndef SHARDROUTE_KERNELS_NODES_NODES_TD
#define SHARDROUTE_KERNELS_NODES_NODES_TD

include "Kernels/Jagged/Jagged.td"
include "Kernels/Routing/Routing.td"
include "Kernels/Sums/Sums.td"

def MatesOf : Argument<"const Mates &">;

// The entries are those of the index, and then `relayed` slots that other nodes have sent. Positions
// past the node's rows name rows that come back from other nodes. No mate has more than `room`
// entries.
def TakeVisit : Params<(ins CheckedIndex:$index, Word:$relayed, Word:$room, Word:$outer,
  Word:$rowBytes)>;

// Lists each distinct row of a mate once, for that mate, and notes where each entry's row will lie.
def : GpuKernel<"claim_rows", TakeVisit, (ins MatesOf:$mates, Bounds:$bounds, In:$index,
  In:$relayed, OutBytes:$cleared, OutBytes:$scratch)>;

// Writes the rows that each mate has listed into its window, and reports a bad position.
def : GpuKernel<"serve_rows", TakeVisit, (ins MatesOf:$mates, Bounds:$bounds, In:$index,
  In:$table, OutBytes:$cleared, OutBytes:$scratch, Argument<"Tally">:$tally, StatusWord:$status)>;

// Gives `list` the rows of the index. `returned` is [request, outer, row]. With `forRelay`, it gives
// it those of the relayed slots instead, in that order too.
def : GpuKernel<"collect_rows", TakeVisit, (ins MatesOf:$mates, Bounds:$bounds,
  Argument<"bool">:$forRelay, In:$table, In:$returned, InBytes:$scratch, Out:$list)>;

// A `sort` of positions, which keeps the first bad one for `offer_terms`.
def : GpuKernel<"sort_positions", CheckedIndex,
  (ins In:$index, Out:$order, OutBytes:$cleared, Out:$scratch)>;

// `sum` is about this rank's own rows, and all the entries that it brings.
def AddVisit : Params<(ins CheckedIndex:$index, AccumulateParams:$sum, Word:$room)>;

// Leaves one term for each distinct row of the order in the window, and reports a bad position.
def : GpuKernel<"offer_terms", AddVisit, (ins MatesOf:$mates, Bounds:$bounds, In:$index,
  Argument<"const OrderedAddends &">:$addends, OutBytes:$cleared, OutBytes:$scratch,
  StatusWord:$status)>;

// Adds the mates' terms for this rank's rows, in the mates' order, and narrows each sum once.
def : GpuKernel<"add_terms", AddVisit, (ins MatesOf:$mates, Bounds:$bounds, Target:$target,
  OutBytes:$scratch, Argument<"Tally">:$tally)>;

// For a jagged exchange, `bounds` are those of the mates' features, and the first is rank `firstMate`.
def JaggedVisit : Params<(ins JaggedParams:$jagged, Word:$firstMate)>;

// These copy the ends and the filled part of each bucket: to the window, and from those of the mates.
def : GpuKernel<"offer_bags", JaggedVisit,
  (ins MatesOf:$mates, Bounds:$bounds, Argument<"JaggedBuckets">:$outgoing, OutBytes:$notes)>;
def : GpuKernel<"pull_bags", JaggedVisit, (ins MatesOf:$mates, Bounds:$bounds, InBytes:$notes,
  Argument<"JaggedBuckets">:$incoming, Argument<"Tally">:$tally)>;

#endif
