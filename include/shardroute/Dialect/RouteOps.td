// The ops of the strategies that move only the rows which are needed. Users read them, but need not
// write them.

#ifndef SHARDROUTE_DIALECT_ROUTEOPS_TD
#define SHARDROUTE_DIALECT_ROUTEOPS_TD

include "shardroute/Dialect/CollectiveOps.td"
include "shardroute/Dialect/LoweredOps.td"

def Shard_OpaqueTensor : Shard_TensorOf<[I8], "a tensor of i8">;

class Shard_Signature {
  string signature = " attr-dict `:` type(operands) `->` type(results)";
}

class Shard_ExchangeOp<string mnemonic, dag operands, list<Trait> traits = []>
    : Shard_Op<mnemonic, !listconcat(Shard_CollectiveTraits, traits,
                                     [DeclareOpInterfaceMethods<ShapedOpInterface>])>,
      Shard_Signature {
  let arguments = !con(operands, (ins OptionalAttr<Shard_IntAttr>:$sequence));
  let results = (outs Shard_Tensor:$result);
  let extraClassDefinition = Shard_CollectiveDefinitions;
}

def Shard_BucketOp : Shard_KernelOp<"bucket">, Shard_Signature {
  let summary = "Lists each distinct remote row once, in a bucket for its owner";
  let description = [{
    Rank p owns `rows[p]` rows and asks for `requests[p]` positions. Each of its buckets holds
    `capacities[p]` requests, or as many as the owner has rows if that is less. `places` has a slot
    for each position, among the rank's own rows followed by the requests. The buckets are opaque,
    and their counts stay in device memory.

    Like a `route`, this never fails. A bad position or a request that does not fit becomes filler,
    and is noted for `check` or `check_capacity`.

    ```mlir
    %places, %buckets, %faults = shard.bucket %i on @m[x] rows [5, 4] requests [3, 3]
        capacities [3, 3] : tensor<3xi64> -> tensor<3xi32>, tensor<?xi8>, tensor<4xi64>
    ```

    Constraints: the slots' type can count the rows, positions and requests of any rank together.
  }];
  let arguments = (ins Shard_IndexTensor:$index, Shard_AxisAttr:$axis, Shard_RankTable:$rows,
    Shard_RankTable:$requests, Shard_RankTable:$capacities,
    OptionalAttr<Shard_IntAttr>:$ignore);
  let results = (outs Shard_IndexTensor:$places, Shard_OpaqueTensor:$buckets,
    Shard_FaultsTensor:$faults);
  let assemblyFormat = [{
    $index `on` custom<Axis>($axis) `rows` $rows `requests` $requests `capacities` $capacities
    (`ignore` $ignore^)?
  }] # signature;
}

def Shard_CheckCapacityOp
    : Shard_Op<"check_capacity", [DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let summary = "Reports a bucket that overflowed";
  let description = [{
    Records how full the buckets got. If one overflowed, this sets the device's status word to the
    capacity that it needed and to this op's location. The call runs on, and `wait` fails.
  }];
  let arguments = (ins Shard_OpaqueTensor:$buckets);
  let assemblyFormat = "$buckets attr-dict `:` type($buckets)";
}

def Shard_AskOp : Shard_ExchangeOp<"ask", (ins Shard_OpaqueTensor:$buckets)> {
  let summary = "Sends each bucket to its owner";
  let description = [{
    One collective, like each of the ops below that fetch or push. Threads and MPI move the filled
    part of a bucket, and NCCL all of it.
  }];
  let results = (outs Shard_OpaqueTensor:$result);
  let assemblyFormat = "$buckets" # signature;
}

def Shard_FetchOp : Shard_ExchangeOp<"fetch", (ins Shard_Tensor:$table, Shard_IndexTensor:$places,
    Shard_OpaqueTensor:$buckets, Shard_OpaqueTensor:$asks, Shard_IntAttr:$dim, UnitAttr:$wrap)> {
  let summary = "Gathers own rows, and those that owners send back";
  let description = [{
    Shaped like `getitem`. Each owner answers the requests that it got. Filler gives zeros.

    Constraints: the places, buckets and asks come from one `bucket`, for this table's rows.
  }];
  let assemblyFormat =
    "$table `[` $places `]` `,` $buckets `,` $asks `dim` $dim (`wrap` $wrap^)?" # signature;
}

def Shard_ArrangeOp : Shard_KernelOp<"arrange">, Shard_Signature {
  let summary = "Sorts a route's entries and requests for an add";
  let description = [{
    All that `push` needs besides the addends, so that it can be shared and hoisted. With `widens`,
    a subtotal takes the room of two rows.

    Constraints: the operands come from one `bucket`.
  }];
  let arguments = (ins Shard_IndexTensor:$places, Shard_OpaqueTensor:$buckets,
    Shard_OpaqueTensor:$asks, UnitAttr:$wrap, UnitAttr:$widens);
  let results = (outs Shard_OpaqueTensor:$result);
  let assemblyFormat =
    "$places `,` $buckets `,` $asks (`wrap` $wrap^)? (`widens` $widens^)?" # signature;
}

def Shard_PushOp : Shard_ExchangeOp<"push", (ins Shard_Tensor:$table, Shard_OpaqueTensor:$buckets,
    Shard_OpaqueTensor:$arrangement, Shard_Tensor:$addends, Shard_IntAttr:$dim, UnitAttr:$widen)> {
  let summary = "Sends one term for each request, and adds up what arrives";
  let description = [{
    The adjoint of `fetch`. A row's only addend travels as it is, and several travel as one subtotal
    in the accumulator's type. An owner adds its own addends, and then each rank's term in order.
    With `widen`, f32 is summed in f64.

    Constraints: the arrangement is for these buckets and this kind of sum.
  }];
  let assemblyFormat = [{
    $table `[` $buckets `,` $arrangement `]` `,` $addends `dim` $dim (`widen` $widen^)?
  }] # signature;
}

def Shard_PlanOp : Shard_ExchangeOp<"plan", (ins Shard_IndexTensor:$index, Shard_AxisAttr:$axis,
    Shard_RankTable:$rows, Shard_RankTable:$requests, OptionalAttr<Shard_IntAttr>:$ignore)> {
  let summary = "Routes an invariant index once, with exact sizes";
  let description = [{
    A `bucket` and an `ask` that allocate and wait, so they must end up in the function that
    prepares. The runtime keeps the requests and their splits, and the code never sees them.

    ```mlir
    %places, %faults = shard.plan %i on @m[x] rows [5, 4] requests [3, 3]
        : tensor<3xi64> -> tensor<3xi32>, tensor<4xi64>
    ```
  }];
  let results = (outs Shard_IndexTensor:$places, Shard_FaultsTensor:$faults);
  let assemblyFormat = [{
    $index `on` custom<Axis>($axis) `rows` $rows `requests` $requests (`ignore` $ignore^)?
  }] # signature;
}

def Shard_PlannedFetchOp : Shard_ExchangeOp<"planned_fetch", (ins Shard_Tensor:$table,
    Shard_IndexTensor:$places, Shard_IntAttr:$dim, UnitAttr:$wrap)> {
  let summary = "A `fetch` along a planned route";
  let description = "Constraints: the places come from a `plan` for this table's rows.";
  let assemblyFormat = "$table `[` $places `]` `dim` $dim (`wrap` $wrap^)?" # signature;
}

def Shard_PlannedPushOp : Shard_ExchangeOp<"planned_push", (ins Shard_Tensor:$table,
    Shard_IndexTensor:$places, Shard_Tensor:$addends, Shard_IntAttr:$dim, UnitAttr:$wrap,
    UnitAttr:$widen)> {
  let summary = "A `push` along a planned route";
  let description = "Constraints: the places come from a `plan` for this table's rows.";
  let assemblyFormat = [{
    $table `[` $places `]` `,` $addends `dim` $dim (`wrap` $wrap^)? (`widen` $widen^)?
  }] # signature;
}

class Shard_PeerOp<string mnemonic, dag operands>
    : Shard_ExchangeOp<mnemonic, operands, [Shard_ReadsPeers]>;

def Shard_PeerTakeOp : Shard_PeerOp<"peer_take", (ins Shard_Tensor:$table,
    Shard_IndexTensor:$slots, Shard_AxisAttr:$axis, Shard_IntAttr:$dim, Shard_RankTable:$rows,
    UnitAttr:$wrap, UnitAttr:$staged)> {
  let summary = "Copies rows straight out of their owners' memory";
  let description = [{
    A `take` with zeros for filler, between two barriers. The slots are among the rows of the whole
    table. With `staged`, there is room to copy the rank's own rows to where peers can read them;
    without it, they must lie there already.
  }];
  let assemblyFormat = [{
    $table `[` $slots `]` `on` custom<Axis>($axis) `dim` $dim `rows` $rows (`wrap` $wrap^)?
    (`staged` $staged^)?
  }] # signature;
}

def Shard_PeerAddOp : Shard_PeerOp<"peer_add", (ins Shard_Tensor:$table,
    Shard_IndexTensor:$order, Shard_Tensor:$addends, Shard_AxisAttr:$axis, Shard_IntAttr:$dim,
    Shard_RankTable:$rows, Shard_RankTable:$requests, UnitAttr:$widen, UnitAttr:$staged)> {
  let summary = "Adds rows straight out of their askers' memory";
  let description = [{
    The adjoint of `peer_take`. Between two barriers, each owner finds its rows in every rank's
    order, and adds their addends in the order of ranks. `staged` is about the addends.

    Constraints: the order comes from sorting slots for the whole table.
  }];
  let assemblyFormat = [{
    $table `[` $order `]` `,` $addends `on` custom<Axis>($axis) `dim` $dim `rows` $rows
    `requests` $requests (`widen` $widen^)? (`staged` $staged^)?
  }] # signature;
}

def Shard_PeerRelayOp : Shard_PeerOp<"peer_relay", (ins Shard_Tensor:$table,
    Shard_IndexTensor:$order, Shard_Tensor:$source, Shard_IndexTensor:$slots, Shard_AxisAttr:$axis,
    Shard_IntAttr:$dim, Shard_RankTable:$rows, Shard_RankTable:$sourceRows,
    Shard_RankTable:$requests, UnitAttr:$wrap, UnitAttr:$widen, UnitAttr:$staged)> {
  let summary = "Adds rows of one table to another, straight out of their owners' memory";
  let description = [{
    A `peer_add` of what a `peer_take` of `source` would give, with the same bits. The addends are
    never stored. `wrap` and `staged` are those of the `peer_take`.

    Constraints: those of both ops; the order and the slots have one element type.
  }];
  let assemblyFormat = [{
    $table `[` $order `]` `,` $source `[` $slots `]` `on` custom<Axis>($axis) `dim` $dim
    `rows` $rows `from` $sourceRows `requests` $requests (`wrap` $wrap^)? (`widen` $widen^)?
    (`staged` $staged^)?
  }] # signature;
}

class Shard_NodeOp<string mnemonic, dag operands> : Shard_ExchangeOp<mnemonic, !con(operands, (ins
    Shard_AxisAttr:$axis, Shard_IntAttr:$dim, Shard_RankTable:$rows, Shard_RankTable:$requests,
    Shard_RankTable:$capacities, Shard_IntAttr:$perNode, UnitAttr:$wrap,
    OptionalAttr<Shard_IntAttr>:$ignore, UnitAttr:$staged))> {
  string route = [{
    `on` custom<Axis>($axis) `dim` $dim `rows` $rows `requests` $requests `capacities` $capacities
    `per_node` $perNode (`wrap` $wrap^)? (`ignore` $ignore^)? (`staged` $staged^)?
  }];
}

def Shard_NodeTakeOp : Shard_NodeOp<"node_take", (ins Shard_Tensor:$table, Shard_IndexTensor:$index)> {
  let summary = "Gathers through the memory of a node, and along rails between nodes";
  let description = [{
    A `routed_gather` for ranks of which every `per_node` map each other's memory. Within a node, GPUs
    move only distinct rows, and CPUs read in place, with `staged` as in `peer_take`. Rank p sends each
    other node one bucket of `capacities[p]` requests. A bad position or a full bucket fails the call
    at this op's location.

    ```mlir
    %r = shard.node_take %t[%i] on @m[x] dim 0 rows [5, 4] requests [3, 3] capacities [3, 3]
        per_node 2 : tensor<?x8xf32>, tensor<3xi64> -> tensor<3x8xf32>
    ```

    Constraints: `per_node` is from 2 to 64, and divides the number of ranks. On CPUs it is less than
    that number. A rank has fewer than
    2^31 rows, and serves fewer than 2^31 entries.
  }];
  let assemblyFormat = "$table `[` $index `]`" # route # signature;
}

def Shard_NodeAddOp : Shard_NodeOp<"node_add", (ins Shard_Tensor:$table, Shard_IndexTensor:$index,
    Shard_Tensor:$addends, UnitAttr:$widen)> {
  let summary = "The adjoint of `node_take`";
  let description = [{
    One term for each row leaves a rank, and each owner adds those of its node in the order of ranks.
    With `widen`, f32 is summed in f64.

    Constraints: those of `node_take`.
  }];
  let assemblyFormat = "$table `[` $index `]` `,` $addends" # route # "(`widen` $widen^)?" # signature;
}

#endif
