// Pooled lookups: the two ops that users write, and those that they are lowered through.

#ifndef SHARDROUTE_DIALECT_BAGOPS_TD
#define SHARDROUTE_DIALECT_BAGOPS_TD

include "shardroute/Dialect/CollectiveOps.td"

def Shard_PoolingAttr : I64EnumAttr<"PoolingKind", "sum, mean or max", [
    I64EnumAttrCase<"Sum", 0, "sum">, I64EnumAttrCase<"Mean", 1, "mean">,
    I64EnumAttrCase<"Max", 2, "max">]> {
  let cppNamespace = "::shardroute";
}

def Shard_FloatTensor : Shard_TensorOf<[F16, BF16, F32, F64], "a tensor of f16, bf16, f32 or f64">;

class Shard_BagsOp<string mnemonic, list<Trait> traits> : Shard_Op<mnemonic, traits # [
    AttrSizedOperandSegments, BagsOpInterface, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  dag bounds = (ins Optional<Shard_IndexTensor>:$lengths, Optional<Shard_IndexTensor>:$offsets);
  string boundsFormat = " (`lengths` $lengths^)? (`offsets` $offsets^)? ";
}

class Shard_PoolingOp<string mnemonic, list<Trait> traits, bit adds, dag attributes = (ins),
                      string attributesFormat = "">
    : Shard_BagsOp<mnemonic, traits # [!if(adds, Shard_AddsRows, Shard_ReadsRows), PoolingOpInterface]> {
  let arguments = !con(
    (ins Shard_PoolingAttr:$pooling, Shard_FloatTensor:$table, Shard_IndexTensor:$index),
    !if(adds, (ins Shard_FloatTensor:$addends), (ins)), bounds,
    (ins Optional<Shard_FloatTensor>:$weights, OptionalAttr<Shard_IntAttr>:$ignore), attributes);
  let results = (outs Shard_FloatTensor:$result);
  let assemblyFormat = "$pooling $table `[` $index `]`" # !if(adds, "`,` $addends", "") #
    boundsFormat # "(`weights` $weights^)? " # attributesFormat #
    " (`ignore` $ignore^)? attr-dict `:` type(operands) `->` type($result)";
}

def Shard_EmbeddingBagOp : Shard_PoolingOp<"embedding_bag", [Shard_MayFault], 0> {
  let summary = "Pools the rows that each bag of positions names";
  let description = [{
    `result[b, :]` is the `sum`, `mean` or `max` of `table[index[e], :]` over the entries e of
    bag b. An empty bag gives zeros, and a NaN wins `max`. See [the guide](bags.md).

    | Index | Bag b |
    |---|---|
    | two dimensions | `index[b, :]` |
    | two dimensions, with `lengths` | `index[b, :lengths[b]]` |
    | one dimension, with B + 1 `offsets` | `index[offsets[b]:offsets[b + 1]]` |
    | two dimensions, with B + 1 `offsets` for each row | `index[r, offsets[r, n]:offsets[r, n + 1]]`, where b = r B + n |

    Entries that no bag covers are not looked at. A position equal to `ignore` is left out of its
    bag, and of the count of a mean. `weights` have the shape of the index, and scale each row of a
    sum. Sums are accumulated as by `index_add`, and narrowed once.

    A position outside `[0, rows)`, a length or an offset that does not fit the index, and an offset
    that is less than the one before it fail the call on every rank.

    Unless told otherwise, the result's bags are placed like those of the index.

    ```mlir
    %r = shard.embedding_bag mean %t[%i] lengths %n
        : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5xi64> -> tensor<5x4xf32>
    %s = shard.embedding_bag sum %t[%j] offsets %o weights %w ignore 0
        : tensor<9x4xf32>, tensor<7xi64>, tensor<6xi64>, tensor<7xf32> -> tensor<5x4xf32>
    ```

    Constraints: the table has two dimensions; weights go with `sum`, and have the table's elements.
  }];
}

def Shard_EmbeddingBagAddOp : Shard_PoolingOp<"embedding_bag_add", [Shard_MayFault], 1> {
  let summary = "Adds each bag's row to the rows that it names; the adjoint of `embedding_bag`";
  let description = [{
    The result is the table after `table[index[e], :] += addends[b, :]` for each entry e of each
    bag b. The addend is first scaled by `weights[e]`, or for `mean` divided by the bag's count.
    Bags and faults are those of `embedding_bag`, and sums and placements those of `index_add`.

    On a donated table, this is a sparse update in place: it touches only the rows that are named.

    ```mlir
    %r = shard.embedding_bag_add sum %t[%i], %g offsets %o
        : tensor<9x4xf32>, tensor<7xi64>, tensor<5x4xf32>, tensor<6xi64> -> tensor<9x4xf32>
    ```

    Constraints: those of `embedding_bag`, whose result has the type of the addends; no `max`.
  }];
}

defvar Shard_BagOwners = (ins Shard_AxisAttr:$axis, Shard_RankTable:$rows,
  Shard_OptionalRankTable:$bags);
defvar Shard_BagOwnersFormat = "`on` custom<Axis>($axis) `rows` $rows (`bags` $bags^)?";

def Shard_RoutedBagOp : Shard_PoolingOp<"routed_bag", [Shard_MayFault, Shard_Routed], 0,
    Shard_BagOwners, Shard_BagOwnersFormat> {
  let summary = "An `embedding_bag` whose table is cut by rows";
  let description = [{
    Each rank holds as many rows of the table as `rows` says, and gets as many bags as `bags` says.
    All ranks hold the same flat index and take its bags in turn; of any other, each brings
    its own. Without `bags`, all hold the same index and get the same result.

    ```mlir
    %r = shard.routed_bag sum %t[%i] on @m[x] rows [5, 4] bags [3, 3]
        : tensor<?x4xf32>, tensor<3x8xi64> -> tensor<3x4xf32>
    ```
  }];
}

def Shard_RoutedBagAddOp : Shard_PoolingOp<"routed_bag_add", [Shard_MayFault, Shard_Routed], 1,
    Shard_BagOwners, Shard_BagOwnersFormat> {
  let summary = "An `embedding_bag_add` whose table is cut by rows";
  let description = [{
    The adjoint of `routed_bag`. Without `bags`, all ranks hold the same index and addends, which
    count once.

    Constraints: `bags` does not go with a flat index.
  }];
}

class Shard_ProbeOp<string mnemonic, list<Trait> traits, dag attributes = (ins), string attributesFormat = "">
    : Shard_BagsOp<mnemonic, traits # [Shard_ReadsRows, PoolingOpInterface]> {
  let arguments = !con(
    (ins Shard_PoolingAttr:$pooling, Shard_FloatTensor:$table, Shard_IndexTensor:$index,
         Shard_FloatTensor:$probes), bounds, (ins OptionalAttr<Shard_IntAttr>:$ignore), attributes);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = "$pooling $table `[` $index `]` `,` $probes" # boundsFormat # attributesFormat #
    " (`ignore` $ignore^)? attr-dict `:` type(operands) `->` type($result)";
  let extraClassDeclaration = "::mlir::TypedValue<::mlir::RankedTensorType> getWeights() { return {}; }";
}

def Shard_BagProbeOp : Shard_ProbeOp<"bag_probe", [Shard_MayFault]> {
  let summary = "Sets each entry's row beside a row for its bag";
  let description = [{
    The gradients of `embedding_bag` use this, so as to keep no row for each entry. Bags and faults are the same.

    | Pooling | The result has | Which is |
    |---|---|---|
    | `sum` | the shape of the index, and the widest accumulator's type | the dot product of the entry's row and its bag's probe, or 0 |
    | `max` | the shape of the probes, and i64 | along the index's last dimension, the place of the bag's first entry whose element equals the probe's or is NaN; or that extent |

    ```mlir
    %slopes = shard.bag_probe sum %t[%i], %g
        : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x4xf32> -> tensor<5x3xf64>
    ```

    Constraints: those of `embedding_bag`, whose result has the type of the probes; no `mean`.
  }];
}

def Shard_RoutedProbeOp : Shard_ProbeOp<"routed_probe", [Shard_MayFault, Shard_Routed],
    Shard_BagOwners, Shard_BagOwnersFormat> {
  let summary = "A `bag_probe` whose table is cut by rows";
  let description = "Its ranks hold what those of `routed_bag_add` do.";
}

class Shard_BagIndexOp<string mnemonic, list<Trait> traits, string resultsFormat>
    : Shard_BagsOp<mnemonic, traits> {
  let arguments = !con((ins Shard_IndexTensor:$index), bounds,
    (ins Shard_IntAttr:$extent, OptionalAttr<Shard_IntAttr>:$ignore));
  let assemblyFormat = "$index" # boundsFormat #
    "`extent` $extent (`ignore` $ignore^)? attr-dict `:` type(operands)" # resultsFormat;
}

def Shard_CheckBagsOp : Shard_BagIndexOp<"check_bags", [], ""> {
  let summary = "Reports a bad length, offset or position of some bags";
  let description = [{
    Like `check`, this sets the device's status word. The other kernels skip what is bad.
  }];
}

def Shard_BagEntriesOp : Shard_BagIndexOp<"bag_entries", [Pure], " `->` type(results)"> {
  let summary = "Finds the entries of an index that count";
  let description = [{
    `positions` is the index, with -1 for each entry that is ignored, bad or in no bag. `counts` has
    the number of each bag's entries that are not ignored.

    ```mlir
    %positions, %counts = shard.bag_entries %i lengths %n extent 9
        : tensor<5x3xi64>, tensor<5xi64> -> tensor<5x3xi32>, tensor<5xi64>
    ```
  }];
  let results = (outs Shard_IndexTensor:$positions, Shard_FaultsTensor:$counts);
}

def Shard_BagNumbersOp : Shard_BagIndexOp<"bag_numbers", [Pure], " `->` type(results)"> {
  let summary = "Finds the bag of each entry that counts";
  let description = "Like `bag_entries`, with the number of its bag in place of an entry's position.";
  let results = (outs Shard_IndexTensor:$positions, Shard_FaultsTensor:$counts);
}

def Shard_CheckOffsetsOp : Shard_Op<"check_offsets", [Shard_MayFault]> {
  let summary = "Reports a bad offset into a flat index of so many entries";
  let description = "As `check_bags` does, without the index.";
  let arguments = (ins Shard_IndexTensor:$offsets, Shard_IntAttr:$entries);
  let assemblyFormat = "$offsets `entries` $entries attr-dict `:` type($offsets)";
  let hasVerifier = 1;
}

defvar Shard_OwnRows = (ins OptionalAttr<Shard_AxisAttr>:$axis, Shard_RankTable:$rows,
  UnitAttr:$widen);
defvar Shard_OwnRowsFormat = "(`on` custom<Axis>($axis)^)? `rows` $rows (`widen` $widen^)?";

def Shard_PoolOp : Shard_PoolingOp<"pool", [Pure], 0,
    !con(Shard_OwnRows, (ins UnitAttr:$subtotals, UnitAttr:$gathered)),
    Shard_OwnRowsFormat # "(`subtotals` $subtotals^)? (`gathered` $gathered^)?"> {
  let summary = "Pools this rank's own rows, as it reads them";
  let description = [{
    `rows` is as for `locate`. The rows of other ranks count as the identity, which for `max` is
    minus infinity. With `widen`, f32 is summed in f64, and with `subtotals` the result keeps the
    accumulator's type. With `gathered`, the first operand has a row for each entry of the index, as
    a gather gives it.
  }];
}

def Shard_UnpoolOp : Shard_PoolingOp<"unpool", [Pure], 1, Shard_OwnRows, Shard_OwnRowsFormat> {
  let summary = "Adds each bag's row to this rank's own rows";
  let description = [{
    The adjoint of `pool`: a `sort` of the bags' entries, and an `accumulate` that reads the bag's
    row for each.
  }];
}

def Shard_ProbeOwnOp : Shard_ProbeOp<"probe", [Pure],
    (ins OptionalAttr<Shard_AxisAttr>:$axis, Shard_RankTable:$rows, UnitAttr:$gathered),
    "(`on` custom<Axis>($axis)^)? `rows` $rows (`gathered` $gathered^)?"> {
  let summary = "A `bag_probe` of this rank's own rows";
  let description = "`rows` and `gathered` are as for `pool`. An entry that names another rank's row is skipped.";
}

def Shard_PeerPoolOp : Shard_PoolingOp<"peer_pool", Shard_CollectiveTraits # [Shard_ReadsPeers], 0,
    (ins Shard_AxisAttr:$axis, Shard_RankTable:$rows, UnitAttr:$widen, UnitAttr:$staged,
         OptionalAttr<Shard_IntAttr>:$sequence),
    "`on` custom<Axis>($axis) `rows` $rows (`widen` $widen^)? (`staged` $staged^)?"> {
  let summary = "Pools rows straight out of their owners' memory";
  let description = "A `pool` of the whole table, which it reads as `peer_take` does.";
  let extraClassDefinition = Shard_CollectiveDefinitions;
}

#endif
