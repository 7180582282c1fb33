// The ops that per-rank functions use to work together.

#ifndef SHARDROUTE_DIALECT_COLLECTIVEOPS_TD
#define SHARDROUTE_DIALECT_COLLECTIVEOPS_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "shardroute/Dialect/TensorOps.td"

def Shard_ByRankOp : Shard_Op<"by_rank", [Pure]> {
  let summary = "Looks up a number by the rank's coordinate";
  let description = [{
    Gives the entry for this rank's coordinate along the axis. This is how one function serves
    ranks whose extents differ. Specializing for a rank folds it.

    ```mlir
    %rows = shard.by_rank @m[x] [3, 3, 2]
    ```

    Constraints: there is an entry for each rank along the axis; the function is per-rank.
  }];
  let arguments = (ins Shard_AxisAttr:$axis, Shard_RankTable:$values);
  let results = (outs Index:$result);
  let assemblyFormat = "custom<Axis>($axis) $values attr-dict";
  let hasFolder = 1;
  let hasVerifier = 1;
}

class Shard_TransferOp<string mnemonic, list<Trait> traits> : Shard_Op<mnemonic, traits # [
    DeclareOpInterfaceMethods<ShapedOpInterface>, TransferOpInterface]> {
  let results = (outs Shard_Tensor:$result);
  let hasFolder = 1;
  let extraClassDeclaration = "Transfer getTransfer();";
  code transferDefinitions = [{
    ::llvm::LogicalResult $cppClass::inferTypes(
        ::llvm::SmallVectorImpl<::mlir::RankedTensorType> &types) {
      return inferTransferType(*this, types);
    }
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) { return foldTransfer(*this); }
  }];
  let extraClassDefinition = transferDefinitions;
}

// For an op with the optional attribute `sequence`.
defvar Shard_CollectiveTraits = [CollectiveOpInterface,
  DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
  DeclareOpInterfaceMethods<ConditionallySpeculatable>];
defvar Shard_CollectiveDefinitions = [{
  void $cppClass::getEffects(::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance> &effects) {
    if (getSequence())
      effects.emplace_back(::mlir::MemoryEffects::Write::get(), RuntimeResource::get());
  }
  ::mlir::Speculation::Speculatability $cppClass::getSpeculatability() {
    return getSequence() ? ::mlir::Speculation::NotSpeculatable : ::mlir::Speculation::Speculatable;
  }
}];

class Shard_CollectiveOp<string mnemonic, dag attributes>
    : Shard_TransferOp<mnemonic, Shard_CollectiveTraits> {
  let arguments = !con((ins Shard_Tensor:$input, Shard_AxisAttr:$axis), attributes,
    (ins OptionalAttr<Shard_IntAttr>:$sequence));
  let extraClassDefinition = !strconcat(transferDefinitions, Shard_CollectiveDefinitions);
}

defvar Shard_On = "$input `on` custom<Axis>($axis) ";
defvar Shard_Cut = "`dim` $dim (`sizes` $sizes^)? ";
defvar Shard_Types = "attr-dict `:` type($input) `->` type($result)";
defvar Shard_CutAttrs = (ins Shard_IntAttr:$dim, Shard_OptionalRankTable:$sizes);

def Shard_AllToAllOp : Shard_CollectiveOp<"all_to_all", (ins
    Shard_IntAttr:$from_dim, Shard_OptionalRankTable:$from_sizes,
    Shard_IntAttr:$to_dim, Shard_OptionalRankTable:$to_sizes)> {
  let summary = "Changes the cut of a tensor";
  let description = [{
    The inputs are the blocks of a tensor that is cut along the `from` dimension. The results are
    its blocks under the `to` cut, which may be along the same dimension.

    In this op and the other collectives, sizes have an entry for each rank along the axis. Where
    blocks are joined, leaving them out says that all ranks bring the same extent. Where a dimension
    is split, it asks for the default cut. `prepare` fails if ranks disagree about a collective.

    ```mlir
    %r = shard.all_to_all %x on @m[x] from 0 sizes [1, 1] to 1 sizes [3, 2]
        : tensor<1x5xf32> -> tensor<2x?xf32>
    ```

    Constraints, for all collectives: the function is per-rank; dimensions exist; sizes are not
    negative and match the extents.
  }];
  let assemblyFormat = !strconcat(Shard_On, [{
    `from` $from_dim (`sizes` $from_sizes^)? `to` $to_dim (`sizes` $to_sizes^)?
  }], Shard_Types);
}

def Shard_AllGatherOp : Shard_CollectiveOp<"all_gather", Shard_CutAttrs> {
  let summary = "Joins the ranks' blocks, on every rank";
  let description = [{
    ```mlir
    %r = shard.all_gather %x on @m[x] dim 0 sizes [3, 2] : tensor<?x4xf32> -> tensor<5x4xf32>
    ```
  }];
  let assemblyFormat = !strconcat(Shard_On, Shard_Cut, Shard_Types);
}

def Shard_AllReduceOp : Shard_CollectiveOp<"all_reduce", (ins Shard_ReductionAttr:$reduction)> {
  let summary = "Reduces the ranks' tensors, on every rank";
  let description = [{
    Terms are combined in rank order, f16 and bf16 in f32, and all ranks get the same bits. A NaN
    wins `max` and `min`. Integers are signed; on i1, `sum` and `max` are "or" and `min` is "and".

    ```mlir
    %r = shard.all_reduce sum %x on @m[x] : tensor<4xf32> -> tensor<4xf32>
    ```
  }];
  let assemblyFormat = !strconcat("$reduction ", Shard_On, Shard_Types);
}

def Shard_ReduceScatterOp : Shard_CollectiveOp<"reduce_scatter",
    !con((ins Shard_ReductionAttr:$reduction), Shard_CutAttrs)> {
  let summary = "Reduces the ranks' tensors, and gives each rank a block";
  let description = [{
    Reduces as `all_reduce` does.

    ```mlir
    %r = shard.reduce_scatter max %x on @m[x] dim 0 sizes [3, 2] : tensor<5xf32> -> tensor<?xf32>
    ```
  }];
  let assemblyFormat = !strconcat("$reduction ", Shard_On, Shard_Cut, Shard_Types);
}

def Shard_BroadcastOp : Shard_CollectiveOp<"broadcast", (ins Shard_IntAttr:$root)> {
  let summary = "Gives every rank the root's tensor";
  let description = [{
    The other ranks' inputs have the same shape, and are not read.

    ```mlir
    %r = shard.broadcast %x on @m[x] root 1 : tensor<4xf32> -> tensor<4xf32>
    ```

    Constraints: the root is a coordinate of the axis.
  }];
  let assemblyFormat = !strconcat(Shard_On, "`root` $root ", Shard_Types);
}

def Shard_ScatterOp : Shard_CollectiveOp<"scatter", !con((ins Shard_IntAttr:$root), Shard_CutAttrs)> {
  let summary = "Gives each rank a block of the root's tensor";
  let description = [{
    The other ranks' inputs are not read. If `sizes` are given, they may have any extent along `dim`.

    ```mlir
    %r = shard.scatter %x on @m[x] root 0 dim 0 sizes [3, 2] : tensor<?xf32> -> tensor<?xf32>
    ```
  }];
  let assemblyFormat = !strconcat(Shard_On, "`root` $root ", Shard_Cut, Shard_Types);
}

def Shard_GatherOp : Shard_CollectiveOp<"gather", !con((ins Shard_IntAttr:$root), Shard_CutAttrs)> {
  let summary = "Joins the ranks' blocks, on the root";
  let description = [{
    On the other ranks, the result has extent 0 along `dim`.

    ```mlir
    %r = shard.gather %x on @m[x] root 0 dim 0 sizes [3, 2] : tensor<?xf32> -> tensor<?xf32>
    ```
  }];
  let assemblyFormat = !strconcat(Shard_On, "`root` $root ", Shard_Cut, Shard_Types);
}

def Shard_JaggedAllToAllOp : Shard_Op<"jagged_all_to_all", [
    Shard_MayFault, CollectiveOpInterface, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let summary = "Sends each feature's bags of ids to the rank that owns the feature";
  let description = [{
    Each of W ranks brings `lengths[feature, sample]` for all features and its own b samples, and
    their ids packed in that order at the front of `values`, whose extent is C. Rank r owns the next
    `features[r]` features, and gets their bags for the whole batch, ordered by feature, then
    sender, then sample: `features[r] * W * b + 1` offsets, and W * C ids. The ids after the first
    `offsets[last]` are -1. It takes two collectives; see [the guide](sparse.md).

    ```mlir
    %offsets, %ids = shard.jagged_all_to_all %lengths, %values on @m[x] features = [2, 1]
        : tensor<3x8xi64>, tensor<100xi64> -> tensor<?xi64>, tensor<?xi64>
    %o, %i, %w = shard.jagged_all_to_all %lengths, %values weights %weights on @m[x]
        features = [2, 1] capacity = 70 rows = [1000, 30, 500]
        : tensor<3x8xi64>, tensor<100xi64>, tensor<100xf32>
        -> tensor<?xi32>, tensor<140xi64>, tensor<140xf32>
    ```

    | Option | Meaning |
    |---|---|
    | `weights` | One for each of `values`. They travel with the ids, and are 0 after the last. |
    | `capacity = P` | A rank has at most P ids for any one owner, itself included. P takes the place of C in the results, unless it is more. |
    | `rows` | The rows of each feature's table. An id becomes a row of its owner's tables, stacked in the order of their features. |

    These fail the call on every rank: a negative length, or more ids than C, after which all of
    that rank's bags count as empty; more than P for an owner, which gets the first P; and an id
    outside its `rows`, which becomes -1.

    Constraints: the function is per-rank; `features` has an entry for each rank along the axis,
    and `lengths` and `rows` one for each feature; the types of the offsets and ids can count the
    ids and rows. `prepare` fails if b or C differs between ranks.
  }];
  // `rows` is no dense array, since those are taken for tables by rank.
  let arguments = (ins Shard_IndexTensor:$lengths, Shard_IndexTensor:$values,
    Optional<Shard_Tensor>:$weights, Shard_AxisAttr:$axis, Shard_RankTable:$features,
    OptionalAttr<Shard_IntAttr>:$capacity, OptionalAttr<I64ArrayAttr>:$rows,
    OptionalAttr<Shard_IntAttr>:$sequence);
  let results = (outs Shard_IndexTensor:$offsets, Shard_IndexTensor:$ids,
    Optional<Shard_Tensor>:$id_weights);
  let assemblyFormat = [{
    $lengths `,` $values (`weights` $weights^)? `on` custom<Axis>($axis) `features` `=` $features
    (`capacity` `=` $capacity^)? (`rows` `=` $rows^)?
    attr-dict `:` type(operands) `->` type(results)
  }];
  let extraClassDeclaration = [{
    /// The most ids for one owner, which is dynamic while the extent of the values is.
    int64_t getBucketCapacity();
    /// Empty without `rows`.
    Shape getRowCounts();
  }];
}

def Shard_SliceOp : Shard_TransferOp<"slice", [Pure]> {
  let summary = "Keeps this rank's block of a tensor that it holds whole";
  let description = [{
    Nothing is sent.

    ```mlir
    %r = shard.slice %x on @m[x] dim 0 sizes [3, 2] : tensor<5xf32> -> tensor<?xf32>
    ```
  }];
  let arguments = !con((ins Shard_Tensor:$input, Shard_AxisAttr:$axis), Shard_CutAttrs);
  let assemblyFormat = !strconcat(Shard_On, Shard_Cut, Shard_Types);
}

def Shard_ReshardOp : Shard_Op<"reshard", !listconcat(Shard_CollectiveTraits,
    [DeclareOpInterfaceMethods<ShapedOpInterface>])> {
  let summary = "Moves a tensor between any two shardings";
  let description = [{
    The inputs are the parts of a tensor of the given shape under `from`, and the results are its
    parts under `to`. This is at most one collective, in which a rank gets only what it lacks.

    Along an axis that is `partial` only in `from`, a rank gets every term of its part and reduces
    them as `all_reduce` does. Along one that is `partial` only in `to`, each element stays on a
    coordinate that had it, and the others hold the reduction's identity.

    ```mlir
    %r = shard.reshard %x from #shard.sharding<@m, [shard(0)]> to #shard.sharding<@m, [zigzag(0)]>
        shape [8, 3] : tensor<4x3xf32> -> tensor<4x3xf32>
    ```

    Constraints: the function is per-rank; both shardings fit the shape and have no `sizes = ?`; if
    an axis stops being `partial`, none starts to be; the pending reduction does not change.
  }];
  let arguments = (ins Shard_Tensor:$input, Shard_ShardingAttr:$from, Shard_ShardingAttr:$to,
    DenseI64ArrayAttr:$shape, OptionalAttr<Shard_IntAttr>:$sequence);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = !strconcat(
    "$input `from` qualified($from) `to` qualified($to) `shape` $shape ", Shard_Types);
  let extraClassDefinition = Shard_CollectiveDefinitions;
}

def Shard_HaloOp : Shard_Op<"halo", !listconcat(Shard_CollectiveTraits,
    [DeclareOpInterfaceMethods<ShapedOpInterface>])> {
  let summary = "Gets what sliding windows read beyond a rank's own elements";
  let description = [{
    The inputs are the parts of a tensor of the given shape under `from`. Along each of `dims`, step i
    reads the positions from `stride * i + first` to `stride * i + last`, and `fill` beyond the tensor's
    ends. `to` deals the steps out to the ranks.

    A rank's steps are [tiled](halos.md#how-it-runs) into interiors, which read only the input, and
    edges. With `all_edges` there are no interiors. The result has what each edge reads, flat, and one
    after another. This is at most one collective, in which a rank gets only what it lacks.

    ```mlir
    %edges = shard.halo %x from #rows to #rows shape [64, 5] dims [0] steps [64] strides [1]
        first [-6] last [0] fill(0.0 : f32) : tensor<32x5xf32> -> tensor<?xf32>
    ```

    Constraints: the function is per-rank; the shardings have no `root` and no `sizes = ?`, and differ
    only in their cuts of `dims`; the five lists have one length; strides are positive.
  }];
  let arguments = (ins Shard_Tensor:$input, Shard_ShardingAttr:$from, Shard_ShardingAttr:$to,
    DenseI64ArrayAttr:$shape, DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$steps,
    DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$first, DenseI64ArrayAttr:$last,
    TypedAttrInterface:$fill, UnitAttr:$all_edges, OptionalAttr<Shard_IntAttr>:$sequence);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = !strconcat([{
    $input `from` qualified($from) `to` qualified($to) `shape` $shape `dims` $dims `steps` $steps
    `strides` $strides `first` $first `last` $last `fill` `` `(` $fill `)` (`all_edges` $all_edges^)?
  }], Shard_Types);
  let extraClassDefinition = Shard_CollectiveDefinitions;
}

#endif
