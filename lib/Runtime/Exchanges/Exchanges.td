// The calls in which ranks work together. The headers of the same folder say what each does.

#ifndef SHARDROUTE_EXCHANGES_EXCHANGES_TD
#define SHARDROUTE_EXCHANGES_EXCHANGES_TD

include "Kernels/Bags/Bags.td"
include "Kernels/Jagged/Jagged.td"
include "Kernels/Nodes/Nodes.td"
include "Kernels/Routing/Routing.td"
include "Kernels/Rows/Rows.td"
include "Kernels/Sums/Sums.td"

defvar Moved = (ins InBytes:$input, OutBytes:$output, OutBytes:$scratch);

// Collectives with constant splits. Their bounds follow the parameters.

// A local tensor seen as [outer, extent, inner] around one dimension. Unless `outer` is 1, blocks
// of that dimension are not contiguous, and pass through scratch memory.
def Slab : Params<(ins Word:$outer, Word:$extent, Word:$innerBytes)> {
  let members = [{
    int64_t bytes() const { return outer * extent * innerBytes; }
    int64_t scratchBytes() const { return outer > 1 ? bytes() : 0; }
  }];
}
def : Call<"slice", Slab, (ins InBytes:$from, OutBytes:$to)>;

// Moves a tensor that is cut along one dimension to a cut of another or of the same one, or whole to
// every rank. `input` is seen around the dimension of the new cut, and `output` around the old one.
def MoveParams : Params<(ins Field<"CollectiveKind">:$kind, Field<"Target">:$target, Slab:$input,
    Slab:$output, LoggedElements:$type)> {
  let members = [{
    enum class Target : int64_t { OtherDim, SameDim, Everywhere };
    int64_t packBytes() const { return target == Target::Everywhere ? 0 : input.scratchBytes(); }
    int64_t scratchBytes() const { return packBytes() + output.scratchBytes(); }
  }];
}
// Kernels may run between a call that ends in `_begin` and the one in `_end`, which together do the same.
foreach name = ["move", "move_begin", "move_end"] in
  def : Call<name, MoveParams, Moved>;

def : Call<"serve", RowsParams, (ins In:$table, InBytes:$slots, OutBytes:$output, OutBytes:$scratch)>;
def : Call<"deliver", RowsParams, (ins In:$rows, In:$owners, OutBytes:$output, OutBytes:$scratch)>;

// Reduces over ranks, in their order, so that every element is rounded in one place.
def CombineParams : Params<(ins Elements:$type, Combiner:$reduction,
    // Around the dimension along which the work is split.
    Slab:$input,
    // The largest block of that dimension which a rank with these parameters reduces.
    Word:$blockExtent,
    Word:$ranks)> {
  let members = [{
    int64_t blockBytes() const { return input.outer * blockExtent * input.innerBytes; }
    int64_t scratchBytes() const { return input.scratchBytes() + (ranks + 1) * blockBytes(); }
  }];
}
foreach name = ["reduce_scatter", "all_reduce"] in
  foreach half = ["", "_begin", "_end"] in
    def : Call<name # half, CombineParams, Moved>;
// Either, for so many ranks that they exchange in rounds. With `gathers`, it is an all-reduce.
def RoundsParams : Params<(ins CombineParams:$combine, Word:$gathers)>;
def : Call<"reduce_in_rounds", RoundsParams, Moved>;

// Redistributions and halos, each by its place in `Code::reshardings`. 

def ReshardCall : Params<(ins Word:$number)>;
foreach name = ["reshard", "halo", "halo_begin", "halo_end"] in
  def : Call<name, ReshardCall, Moved>;

// Routes that are made in each call. The tables of `BucketSizes` follow the parameters.

// What the call reads, through a pointer that other steps of its route write through.
def RouteMemory : Argument<"std::byte *">;

def : Call<"bucket", RouteParams,
  (ins In:$index, Out:$places, OutBytes:$buckets, Faults:$faults, Out:$scratch)>;
def AskCall : Params<(ins Word:$slotBytes)>;
def : Call<"ask", AskCall, (ins RouteMemory:$buckets, OutBytes:$asks)>;
def : Call<"fetch", MergeParams, (ins In:$table, In:$places, RouteMemory:$buckets, RouteMemory:$asks,
  Out:$list, OutBytes:$scratch)>;
def ArrangeParams : Params<(ins Word:$slotBytes, Word:$wrap, Word:$widens)>;
def : Call<"arrange", ArrangeParams,
  (ins In:$places, RouteMemory:$buckets, RouteMemory:$asks, OutBytes:$arranged, OutBytes:$scratch)>;
def : Call<"push", AccumulateParams,
  (ins Out:$table, RouteMemory:$buckets, RouteMemory:$arranged, In:$addends, OutBytes:$scratch)>;

// Planned routes, each by its number within the program. The function that prepares calls `plan`,
// and reserves each fetch and push with the parameters that it will have.

// Each bucket is to start at a multiple of `grain` items.
def PlanCall : Params<(ins RouteParams:$params, Word:$route, Word:$grain)>;
def : Call<"plan", PlanCall, (ins In:$index, Out:$places, Faults:$faults)>;
def PlannedFetchCall : Params<(ins MergeParams:$params, Word:$route)>;
def : Call<"reserve_fetch", PlannedFetchCall, (ins In:$places)>;
def : Call<"planned_fetch", PlannedFetchCall, (ins In:$table, In:$places, Out:$list)>;
def PlannedPushCall : Params<(ins AccumulateParams:$params, Word:$wrap, Word:$route)>;
def : Call<"reserve_push", PlannedPushCall, (ins In:$places)>;
def : Call<"planned_push", PlannedPushCall, (ins Out:$table, In:$places, In:$addends)>;

// Through the memory of a node, and along rails between nodes. Every `perNode` ranks of the group are
// mates. The bounds of their rows follow and then, if there are other nodes, the tables of
// `BucketSizes` for the rank's rail. `room` is as in a visit of GPUs, and `stagingBytes` as for
// CPUs below.
def NodeRoute : Params<(ins CheckedIndex:$index, Word:$perNode, Word:$room, Word:$stagingBytes)>;
def NodeTakeParams : Params<(ins NodeRoute:$route, Word:$outer, Word:$rowBytes, LoggedElements:$type)>;
def : Call<"node_take", NodeTakeParams, (ins In:$table, In:$index, Out:$list, OutBytes:$scratch)>;
def NodeAddParams : Params<(ins NodeRoute:$route, AccumulateParams:$sum)>;
def : Call<"node_add", NodeAddParams, (ins Out:$table, In:$index, In:$addends, OutBytes:$scratch)>;

// The jagged exchange. The bounds of each rank's features follow, and then those of their rows.

def : Call<"jagged", JaggedParams,
  (ins In:$lengths, In:$values, Out:$offsets, Out:$ids, OutBytes:$scratch)>;
def : Call<"weighted_jagged", JaggedParams, (ins In:$lengths, In:$values, In:$weights, Out:$offsets,
  Out:$ids, Out:$idWeights, OutBytes:$scratch)>;

// The same on GPUs of which every `perNode` use each other's windows.
def NodeJaggedParams : Params<(ins JaggedParams:$jagged, Word:$perNode)>;
def : Call<"node_jagged", NodeJaggedParams,
  (ins In:$lengths, In:$values, Out:$offsets, Out:$ids, OutBytes:$scratch)>;
def : Call<"weighted_node_jagged", NodeJaggedParams, (ins In:$lengths, In:$values, In:$weights,
  Out:$offsets, Out:$ids, Out:$idWeights, OutBytes:$scratch)>;

// Reading other ranks' memory in place. `stagingBytes` is the room for a copy of what the rank lets
// them read, in case they cannot read it where it lies. The bounds of all rows follow.

// `rows` describes the whole table.
def PeerTakeParams : Params<(ins RowsParams:$rows, Word:$stagingBytes)>;
def : Call<"peer_take", PeerTakeParams, (ins InBytes:$table, In:$slots, Out:$list, OutBytes:$scratch)>;
// The same in three steps. The last names the table, which peers read until then.
def : Call<"peer_open", PeerTakeParams, (ins InBytes:$table, OutBytes:$scratch)>;
def : Call<"peer_read", PeerTakeParams, (ins In:$slots, Out:$list, OutBytes:$scratch)>;
def : Call<"peer_close", PeerTakeParams, (ins InBytes:$table, OutBytes:$scratch)>;
// Gives the slot of the rank's first row.
def : Call<"peer_first", PeerTakeParams, (ins Writes<"int64_t">:$slot)>;

// `pool` describes the whole table.
def PeerPoolParams : Params<(ins PoolParams:$pool, Word:$stagingBytes)>;
def : Call<"peer_pool", PeerPoolParams,
  (ins InBytes:$table, In:$index, In:$bounds, In:$weights, Out:$pooled, OutBytes:$scratch)>;

// `sum` describes the rank's own rows and addends. The bounds of all addends follow those of the rows.
def PeerAddParams : Params<(ins AccumulateParams:$sum, Word:$stagingBytes)>;
def : Call<"peer_add", PeerAddParams,
  (ins Out:$table, InBytes:$order, InBytes:$addends, OutBytes:$scratch)>;

// Likewise, and then come the bounds of the source's rows. `wrap` is for the slots.
def PeerRelayParams : Params<(ins AccumulateParams:$sum, Word:$wrap, Word:$stagingBytes)>;
def : Call<"peer_relay", PeerRelayParams,
  (ins Out:$table, In:$order, InBytes:$source, In:$slots, OutBytes:$scratch)>;

#endif
