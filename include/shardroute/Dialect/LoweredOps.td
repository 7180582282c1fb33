// The ops that index ops are lowered through. Users read them, but need not write them.

#ifndef SHARDROUTE_DIALECT_LOWEREDOPS_TD
#define SHARDROUTE_DIALECT_LOWEREDOPS_TD

include "shardroute/Dialect/TensorOps.td"

class Shard_RoutedOp<string mnemonic, Trait access, dag operands> : Shard_Op<mnemonic, [access,
    Shard_MayFault, Shard_Routed, IndexOpInterface, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let arguments = !con(operands, (ins Shard_AxisAttr:$axis, Shard_IntAttr:$dim,
    Shard_RankTable:$rows, Shard_OptionalRankTable:$requests, UnitAttr:$wrap,
    OptionalAttr<Shard_IntAttr>:$ignore));
  let results = (outs Shard_Tensor:$result);
  string routing = [{
    `on` custom<Axis>($axis) `dim` $dim `rows` $rows (`requests` $requests^)? (`wrap` $wrap^)?
    (`ignore` $ignore^)? attr-dict
  }];
}

def Shard_RoutedGatherOp : Shard_RoutedOp<"routed_gather", Shard_ReadsRows,
    (ins Shard_Tensor:$table, Shard_IndexTensor:$index)> {
  let summary = "A gather whose table is cut along the indexed dimension";
  let description = [{
    Each rank holds as many rows of the table as `rows` says, and asks for as many positions of the
    whole table as `requests` says. Without `requests`, all ranks hold the same index. A strategy
    decides how the rows travel.

    ```mlir
    %r = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 4] requests [3, 3] wrap
        : tensor<?x4xf32>, tensor<3xi64> -> tensor<3x4xf32>
    ```
  }];
  let assemblyFormat = "$table `[` $index `]`" # routing #
    "`:` type($table) `,` type($index) `->` type($result)";
}

def Shard_RoutedAddOp : Shard_RoutedOp<"routed_add", Shard_AddsRows,
    (ins Shard_Tensor:$table, Shard_IndexTensor:$index, Shard_Tensor:$addends)> {
  let summary = "An `index_add` whose table is cut along the indexed dimension";
  let description = [{
    The adjoint of `routed_gather`. Without `requests`, all ranks hold the same index and addends,
    which count once.

    This op, and those that it is lowered to, may have `shard.combiner = "max"`, `"min"` or `"replace"`.
    They then combine as `index_put` does.
  }];
  let assemblyFormat = "$table `[` $index `]` `,` $addends" # routing #
    "`:` type($table) `,` type($index) `,` type($addends) `->` type($result)";
}

class Shard_KernelOp<string mnemonic>
    : Shard_Op<mnemonic, [Pure, DeclareOpInterfaceMethods<ShapedOpInterface>]>;

def Shard_RouteOp : Shard_KernelOp<"route"> {
  let summary = "Finds the owner of each position";
  let description = [{
    Owner p has `rows[p]` consecutive rows of a table. `requests[p, i]` is the slot of position i
    among the rows of owner p, and `owners[i]` is the slot of its owner among all owners.

    Among R things, slot s names thing s if `0 <= s < R`, and for an op with `wrap`, thing `s + R`
    if `-R <= s < 0`. Any other slot is filler, and names nothing. A slot has the sign of its
    position, so one route serves ops that wrap and ops that do not.

    A route never fails. A bad position becomes filler, and is noted in `faults` for `check`.

    ```mlir
    %requests, %owners, %faults = shard.route %i rows [5, 4]
        : tensor<3xi64> -> tensor<2x3xi32>, tensor<3xi32>, tensor<4xi64>
    ```

    Constraints: the slots' type can count the rows of every owner.
  }];
  let arguments = (ins Shard_IndexTensor:$index, Shard_RankTable:$rows,
    OptionalAttr<Shard_IntAttr>:$ignore);
  let results = (outs Shard_IndexTensor:$requests, Shard_OwnersTensor:$owners,
    Shard_FaultsTensor:$faults);
  let assemblyFormat = [{
    $index `rows` $rows (`ignore` $ignore^)? attr-dict `:` type($index) `->` type(results)
  }];
}

def Shard_LocateOp : Shard_KernelOp<"locate"> {
  let summary = "Finds the positions that lie in this rank's own rows";
  let description = [{
    This rank's share of a `route`, in the shape of the index. Without an axis the table is local,
    and `rows` has one entry.
  }];
  let arguments = (ins Shard_IndexTensor:$index, OptionalAttr<Shard_AxisAttr>:$axis,
    Shard_RankTable:$rows, OptionalAttr<Shard_IntAttr>:$ignore);
  let results = (outs Shard_IndexTensor:$slots, Shard_FaultsTensor:$faults);
  let assemblyFormat = [{
    $index (`on` custom<Axis>($axis)^)? `rows` $rows (`ignore` $ignore^)? attr-dict
    `:` type($index) `->` type(results)
  }];
}

def Shard_CheckOp : Shard_Op<"check", [DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let summary = "Reports a route's bad position";
  let description = [{
    If the route met a position that is out of range for an op with or without `wrap`, this sets
    the device's status word to it and to this op's location. The call runs on, and `wait` fails.
  }];
  let arguments = (ins Shard_FaultsTensor:$faults, Shard_IntAttr:$extent, UnitAttr:$wrap);
  let assemblyFormat = "$faults `extent` $extent (`wrap` $wrap^)? attr-dict `:` type($faults)";
}

def Shard_TakeOp : Shard_KernelOp<"take"> {
  let summary = "Copies the local rows that slots name";
  let description = [{
    Shaped like `getitem`. The result for filler is zeros with `zero_filler`, and is otherwise never
    written.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$slots, Shard_IntAttr:$dim,
    UnitAttr:$wrap, UnitAttr:$zero_filler);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = [{
    $table `[` $slots `]` `dim` $dim (`wrap` $wrap^)? (`zero_filler` $zero_filler^)? attr-dict
    `:` type($table) `,` type($slots) `->` type($result)
  }];
}

def Shard_LookupOp : Shard_Op<"lookup", [Shard_MayFault, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let summary = "A `locate`, its `check` and a `take` in one kernel";
  let description = [{
    For a GPU that is alone in its world, where no fault has to be ordered against another rank's.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index, Shard_IntAttr:$dim,
    UnitAttr:$wrap, OptionalAttr<Shard_IntAttr>:$ignore);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = [{
    $table `[` $index `]` `dim` $dim (`wrap` $wrap^)? (`ignore` $ignore^)? attr-dict
    `:` type($table) `,` type($index) `->` type($result)
  }];
}

def Shard_PickOp : Shard_KernelOp<"pick"> {
  let summary = "Chooses each request's row from its owner's answers";
  let description = [{
    For `dim 0`, `result[i, ...] = answers[owners[i], i, ...]`, where i counts the entries of
    `owners` in row-major order. Filler gives zeros. No other answer is read.
  }];
  let arguments = (ins Shard_Tensor:$answers, Shard_OwnersTensor:$owners, Shard_IntAttr:$dim,
    UnitAttr:$wrap);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = [{
    $answers `[` $owners `]` `dim` $dim (`wrap` $wrap^)? attr-dict
    `:` type($answers) `,` type($owners) `->` type($result)
  }];
}

def Shard_SpreadOp : Shard_KernelOp<"spread"> {
  let summary = "Puts each request's row into its owner's block";
  let description = [{
    The inverse of `pick` with `wrap`: for `dim 0`, `result[owners[i], i, ...] = rows[i, ...]`. The
    rest of the result, which has `blocks` blocks, is never written.
  }];
  let arguments = (ins Shard_Tensor:$rows, Shard_OwnersTensor:$owners, Shard_IntAttr:$dim,
    Shard_IntAttr:$blocks);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = [{
    $rows `[` $owners `]` `dim` $dim `blocks` $blocks attr-dict
    `:` type($rows) `,` type($owners) `->` type($result)
  }];
}

def Shard_SortOp : Shard_KernelOp<"sort"> {
  let summary = "Orders slots by the row that they name";
  let description = [{
    The sort is stable, and drops filler. `order[0]` lists the rows, and then has -1 for each slot that was dropped; `order[1]` says which slot each came from. `rows` is as for `locate`.

    Constraints: the slots' type can count the slots.
  }];
  let arguments = (ins Shard_IndexTensor:$slots, OptionalAttr<Shard_AxisAttr>:$axis,
    Shard_RankTable:$rows, UnitAttr:$wrap);
  let results = (outs Shard_IndexTensor:$order);
  let assemblyFormat = [{
    $slots (`on` custom<Axis>($axis)^)? `rows` $rows (`wrap` $wrap^)? attr-dict
    `:` type($slots) `->` type($order)
  }];
}

def Shard_AccumulateOp : Shard_KernelOp<"accumulate"> {
  let summary = "Adds rows to a local table, as a segmented sum";
  let description = [{
    Adds to each row that the order names the addends that it pairs with that row, and touches no
    other. With `widen`, f32 is summed in f64.

    Constraints: the order comes from sorting slots for this table; there is an addend for each.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$order, Shard_Tensor:$addends,
    Shard_IntAttr:$dim, UnitAttr:$widen);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = [{
    $table `[` $order `]` `,` $addends `dim` $dim (`widen` $widen^)? attr-dict
    `:` type($table) `,` type($order) `,` type($addends) `->` type($result)
  }];
}

def Shard_CallOp : Shard_Op<"call", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a function of the runtime";
  let description = [{
    The last form of every kernel and collective. The function's description says which parameters
    and buffers it has, and which buffers it writes. A parameter that is left out is zero. `tables`
    are the bounds that follow the parameters in memory.

    On tensors, the op has a result for each one that is written; on buffers, it has none. It runs on
    the world, or with `group n` on the rank's group along entry n of the module's `shard.groups`,
    counting from 1.

    ```mlir
    shard.call fill(%b) <count = 4, elementBytes = 4> : (memref<4xf32>) -> ()
    ```

    Constraints: the operands are as many as the function's buffers.
  }];
  let arguments = (ins I32Attr:$id, Variadic<AnyTypeOf<[AnyStaticShapeTensor, AnyStaticShapeMemRef]>>:$buffers,
    DenseI64ArrayAttr:$words, DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$tables,
    DefaultValuedOptionalAttr<Shard_IntAttr, "0">:$group);
  let results = (outs Variadic<AnyStaticShapeTensor>:$updated);
  let assemblyFormat = [{
    custom<Callee>($id) `(` $buffers `)` `` custom<Words>(ref($id), $words) (`tables` $tables^)?
    (`group` $group^)? attr-dict `:` functional-type($buffers, $updated)
  }];
  let extraClassDeclaration = [{
    Callee getCallee() { return static_cast<Callee>(getId()); }
    /// The numbers of the operands that it writes.
    ::llvm::ArrayRef<int64_t> getWrites() { return signatureOf(getCallee()).writes; }
  }];
  let hasVerifier = 1;
}

#endif
