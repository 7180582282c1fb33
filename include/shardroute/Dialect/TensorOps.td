// The mesh, and the ops that users write on whole tensors.

#ifndef SHARDROUTE_DIALECT_TENSOROPS_TD
#define SHARDROUTE_DIALECT_TENSOROPS_TD

include "shardroute/Dialect/Dialect.td"
include "shardroute/Dialect/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Shard_MeshOp : Shard_Op<"mesh", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares ranks arranged along named axes";
  let description = [{
    Ranks are numbered row-major. One axis may be `?`, which the number of ranks binds.

    ```mlir
    shard.mesh @m [x = ?]
    shard.mesh @grid [x = 2, y = 3]
    ```

    Constraints: there is at least one axis; names differ; sizes are positive.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$names, DenseI64ArrayAttr:$sizes);
  let assemblyFormat = "$sym_name custom<MeshAxes>($names, $sizes) attr-dict";
  let hasVerifier = 1;
}

// An index op may fail the call, so it is neither erased nor hoisted. Lowering splits off the pure
// part.
defvar Shard_MayFault = MemoryEffects<[MemWrite<Resource<"::shardroute::RuntimeResource">>]>;

class Shard_IndexOp<string mnemonic, list<Trait> access = [Shard_ReadsRows]> : Shard_Op<mnemonic,
    access # [Shard_MayFault, IndexOpInterface, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let results = (outs Shard_Tensor:$result);
}

def Shard_IndexSelectOp : Shard_IndexOp<"index_select"> {
  let summary = "Reads slices of a tensor at a list of positions";
  let description = [{
    For `dim 0`, `result[i, ...] = table[index[i], ...]`, as in `torch.index_select`. Positions
    refer to the whole table, wherever its rows live, and may repeat. Bits are copied, so -0.0 and
    NaN payloads survive. A position equal to `ignore` gathers zeros. Any other position outside
    `[0, extent)` fails the call on every rank.

    Unless told otherwise, the result is placed like the index.

    ```mlir
    %r = shard.index_select %t[%i] dim 1 : tensor<4x9xf32>, tensor<5xi64> -> tensor<4x5xf32>
    ```

    Constraints: `dim` is a dimension of the table; the index has one dimension.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index, Shard_IntAttr:$dim,
    OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $table `[` $index `]` `dim` $dim (`ignore` $ignore^)? attr-dict
    `:` type($table) `,` type($index) `->` type($result)
  }];
  let extraClassDeclaration = "bool getWrap() { return false; }";
  let hasFolder = 1;
}

def Shard_GetItemOp : Shard_IndexOp<"getitem"> {
  let summary = "Computes `table[index]`";
  let description = [{
    Like `index_select`, but the index may have any number of dimensions, none included, which
    replace `dim` in the result; and negative positions count from the end. A position outside
    `[-extent, extent)` fails the call on every rank. With the attribute `shard.no_wrap`, so does any negative one.

    Several indices name adjacent dimensions from `dim` on, and broadcast against each other as in
    numpy. Each is checked against its own extent. An entry gathers zeros if any of them is `ignore`.

    ```mlir
    %r = shard.getitem %t[%i] : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<5x3x4xf32>
    %s = shard.getitem %u[%i] dim 1 ignore -100 : tensor<4x9xf32>, tensor<5x3xi32> -> tensor<4x5x3xf32>
    %p = shard.getitem %t[%j, %k] : tensor<9x4xf32>, tensor<5x1xi64>, tensor<3xi64> -> tensor<5x3xf32>
    ```

    Constraints: the table has a dimension for each index; the indices broadcast.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index,
    Variadic<Shard_IndexTensor>:$more, DefaultValuedAttr<Shard_IntAttr, "0">:$dim,
    OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $table `[` $index (`,` $more^)? `]` (`dim` $dim^)? (`ignore` $ignore^)? attr-dict
    `:` type($table) `,` type($index) `` custom<MoreTypes>(ref($more), type($more)) `->` type($result)
  }];
  let extraClassDeclaration = "bool getWrap();";
  let hasFolder = 1;
}

def Shard_IndexAddOp : Shard_IndexOp<"index_add", [Shard_AddsRows]> {
  let summary = "Adds slices to a tensor at positions; the adjoint of the gathers";
  let description = [{
    For `dim 0`, the result is the table after `table[index[i...], ...] += addends[i..., ...]` for
    every `i...`. A replicated index counts once. A position equal to `ignore` adds nothing.
    Negative positions count from the end with `wrap`; without it they fail the call on every rank,
    as all positions out of range do.

    f32 is summed in f64, unless the `accumulator` option says f32; f16 and bf16 are summed in f32.
    Each sum is narrowed once, and its order is fixed, so equal inputs, mesh, strategy, backend and
    build give equal bits. Integers wrap, and on i1 the sum is "or".

    Unless told otherwise, the result is placed like the table.

    ```mlir
    %r = shard.index_add %t[%i], %g dim 0 wrap : tensor<9x4xf32>, tensor<5x3xi64>, tensor<5x3x4xf32>
    ```

    Constraints: `dim` is a dimension of the table; the addends have the type that a gather gives.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index, Shard_Tensor:$addends,
    Shard_IntAttr:$dim, UnitAttr:$wrap, OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $table `[` $index `]` `,` $addends `dim` $dim (`wrap` $wrap^)? (`ignore` $ignore^)? attr-dict
    `:` custom<UpdatedType>(type($table), type($result)) `,` type($index) `,` type($addends)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Shard_IndexPutOp : Shard_IndexOp<"index_put", []> {
  let summary = "Computes `table[index] = updates`, or a reduction of the updates into the table";
  let description = [{
    The indices are those of `getitem`, and `wrap` and `ignore` are as in `index_add`.

    | Combiner | A row that is named becomes |
    |---|---|
    | `set` | The update of its last entry in the whole index, in row-major order, bit for bit |
    | `sum` | As in `index_add` |
    | `max`, `min` | That of itself and its updates. NaN wins, -0.0 is below 0.0, and integers are signed. |
    | `replace` | The largest of its updates, taken as signed integers of their bits. `set` is lowered to this, and only a per-rank function may have it. |

    Unless told otherwise, the result is placed like the table.

    ```mlir
    %r = shard.index_put max %t[%i], %v dim 0 : tensor<9x4xf32>, tensor<5xi64>, tensor<5x4xf32>
    %s = shard.index_put set %t[%i, %j], %w : tensor<9x4xf32>, tensor<5xi64>, tensor<5xi64>, tensor<5xf32>
    ```

    Constraints: those of `getitem`; the updates have the type that it gives.
  }];
  let arguments = (ins Shard_CombinerAttr:$combiner, Shard_Tensor:$table, Shard_IndexTensor:$index,
    Variadic<Shard_IndexTensor>:$more, Shard_Tensor:$updates,
    DefaultValuedAttr<Shard_IntAttr, "0">:$dim, UnitAttr:$wrap, OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $combiner $table `[` $index (`,` $more^)? `]` `,` $updates (`dim` $dim^)? (`wrap` $wrap^)?
    (`ignore` $ignore^)? attr-dict `:` custom<UpdatedType>(type($table), type($result)) `,`
    type($index) `` custom<MoreTypes>(ref($more), type($more)) `,` type($updates)
  }];
  let hasVerifier = 1;
}

def Shard_TakeAlongOp : Shard_IndexOp<"take_along", [Shard_ReadsRows, Shard_PerElement]> {
  let summary = "Reads one element for each position, as `torch.gather` does";
  let description = [{
    For `dim 1`, `result[a, i] = table[a, index[a, i]]`. `wrap` and `ignore` are as in `index_add`.
    An index that a `linalg` op broadcasts from one line makes this a lookup of whole rows.

    Unless told otherwise, the result is placed like the index.

    ```mlir
    %r = shard.take_along %t[%i] dim 1 : tensor<4x9xf32>, tensor<4x2xi64> -> tensor<4x2xf32>
    ```

    Constraints: the index has as many dimensions as the table, and is no longer in any but `dim`.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index, Shard_IntAttr:$dim,
    UnitAttr:$wrap, OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $table `[` $index `]` `dim` $dim (`wrap` $wrap^)? (`ignore` $ignore^)? attr-dict
    `:` type($table) `,` type($index) `->` type($result)
  }];
}

def Shard_PutAlongOp : Shard_IndexOp<"put_along", [Shard_PerElement]> {
  let summary = "Updates one element for each position, as `torch.scatter_reduce` does";
  let description = [{
    For `dim 1`, `updates[a, i]` goes to `table[a, index[a, i]]`, by a combiner of `index_put`.

    ```mlir
    %r = shard.put_along set %t[%i], %v dim 1 : tensor<4x9xf32>, tensor<4x2xi64>, tensor<4x2xf32>
    ```

    Constraints: those of `take_along`; the updates have the type that it gives.
  }];
  let arguments = (ins Shard_CombinerAttr:$combiner, Shard_Tensor:$table, Shard_IndexTensor:$index,
    Shard_Tensor:$updates, Shard_IntAttr:$dim, UnitAttr:$wrap, OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $combiner $table `[` $index `]` `,` $updates `dim` $dim (`wrap` $wrap^)? (`ignore` $ignore^)?
    attr-dict `:` custom<UpdatedType>(type($table), type($result)) `,` type($index) `,` type($updates)
  }];
  let hasVerifier = 1;
}

// Such an op needs a sharding rule of its own only if `dim` is to be cut.
class Shard_LineOp<string mnemonic, dag attributes>
    : Shard_Op<mnemonic, [Pure, Shard_AlongDim, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let arguments = !con((ins Shard_Tensor:$input, Shard_IntAttr:$dim), attributes);
  let results = (outs Shard_Tensor:$result);
}

// One whose result has the type of its input needs no verifier either.
class Shard_SameTypeLineOp<string mnemonic, dag attributes> : Shard_LineOp<mnemonic, attributes> {
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferTypes(Types &types) {
      types.push_back(getInput().getType());
      return verifyDim(*this, getDim(), getInput().getType());
    }
  }];
}

def Shard_CumsumOp : Shard_SameTypeLineOp<"cumsum", (ins UnitAttr:$reverse)> {
  let summary = "Gives the inclusive sums along a dimension";
  let description = [{
    For `dim 0`, `result[i, ...] = input[0, ...] + ... + input[i, ...]`. With `reverse`, the sums run
    from the last position to `i` instead. The order of the additions is fixed. f32 is summed in f64, and f16
    and bf16 in f32, and each result is narrowed once. Integers wrap, and on i1 the sum is "or".

    Where `dim` is cut, only the totals of the blocks travel. A `hashed` one is moved into blocks first.

    ```mlir
    %r = shard.cumsum %x dim 1 : tensor<4x9xf32> -> tensor<4x9xf32>
    ```

    Constraints: `dim` is a dimension of the input.
  }];
  let assemblyFormat = [{
    $input `dim` $dim (`reverse` $reverse^)? attr-dict `:` type($input) `->` type($result)
  }];
}

def Shard_ArgsortOp : Shard_LineOp<"argsort", (ins UnitAttr:$descending, OptionalAttr<Shard_IntAttr>:$first)> {
  let summary = "Gives the positions that sort each line along a dimension";
  let description = [{
    The sort is stable, also with `descending`. NaN is largest, -0.0 equals 0.0, and integers are signed.
    With `first`, the result has at most that many positions of each line.

    A tensor that is cut along `dim` is cut along another dimension first. If none has a position for each
    rank, the ranks [sort each line together](indexing.md#sorting-a-cut-line).

    ```mlir
    %r = shard.argsort %x dim 1 : tensor<4x9xf32> -> tensor<4x9xi64>
    ```

    Constraints: `dim` is a dimension of the input; `first` is not negative.
  }];
  let assemblyFormat = [{
    $input `dim` $dim (`descending` $descending^)? (`first` $first^)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Shard_TopKOp : Shard_LineOp<"top_k", (ins Shard_IntAttr:$k)> {
  let summary = "Gives the largest elements of each line along a dimension, and their positions";
  let description = [{
    They come largest first, in the order of a descending `argsort`. Where `dim` is cut, each rank sends
    its own `k` largest, and all that share a line get the result.

    ```mlir
    %values, %positions = shard.top_k 3 %x dim 1 : tensor<4x9xf32> -> tensor<4x3xf32>, tensor<4x3xi64>
    ```

    Constraints: `dim` is a dimension of the input; `k` is from 0 to its extent.
  }];
  let results = (outs Shard_Tensor:$values, Shard_IndexTensor:$positions);
  let assemblyFormat = "$k $input `dim` $dim attr-dict `:` type($input) `->` type(results)";
}

def Shard_RedistributeOp : Shard_Op<"redistribute", [
    Pure, AllTypesMatch<["input", "result"]>, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let summary = "Gives the same tensor under another placement";
  let description = [{
    The value does not change. Without `partial`, this is at most one collective, which sends only
    the elements that a rank lacks.

    ```mlir
    %r = shard.redistribute %t to #shard.sharding<@m, [replicate]> : tensor<9x4xf32>
    ```

    Constraints: the sharding fits the tensor and has no `sizes = ?`; the function is not per-rank.
  }];
  let arguments = (ins Shard_Tensor:$input, Shard_ShardingAttr:$sharding);
  let results = (outs Shard_Tensor:$result);
  let assemblyFormat = "$input `to` custom<ShardingAndType>($sharding, type($input)) attr-dict";
  let hasFolder = 1;
}

def Shard_CallPerRankOp : Shard_Op<"call_per_rank", [Shard_MayFault,
    DeclareOpInterfaceMethods<ShapedOpInterface>, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a per-rank function on the parts of whole tensors";
  let description = [{
    Each operand is first placed as `ins` says, and each rank calls the function with its parts. What the ranks return
    are the parts of the results, placed as `outs` says. Along an axis where a result is replicated, the ranks must return
    the same.

    ```mlir
    %r = shard.call_per_rank @body(%x) ins [#shard.sharding<@m, [shard(0)]>]
        outs [#shard.sharding<@m, [replicate]>] : (tensor<8x4xf32>) -> tensor<4xf32>
    ```

    Constraints: the caller is on whole tensors; the shardings fit the tensors and have no `sizes = ?`; the callee's types
    are those of the parts, with `?` where ranks differ; the results have static shapes.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Shard_Tensor>:$inputs,
    TypedArrayAttrBase<Shard_ShardingAttr, "a list of shardings">:$input_shardings,
    TypedArrayAttrBase<Shard_ShardingAttr, "a list of shardings">:$result_shardings);
  let results = (outs Variadic<Shard_Tensor>:$results);
  let assemblyFormat = [{
    $callee `(` $inputs `)` `ins` $input_shardings `outs` $result_shardings attr-dict
    `:` functional-type($inputs, $results)
  }];
}

#endif
