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

class Shard_IndexOp<string mnemonic, Trait access = Shard_ReadsRows> : Shard_Op<mnemonic, [access,
    Shard_MayFault, IndexOpInterface, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let results = (outs Shard_Tensor:$result);
  let hasFolder = 1;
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
}

def Shard_GetItemOp : Shard_IndexOp<"getitem"> {
  let summary = "Computes `table[index]`";
  let description = [{
    Like `index_select`, but the index may have any number of dimensions, none included, which
    replace `dim` in the result; and negative positions count from the end. A position outside
    `[-extent, extent)` fails the call on every rank.

    ```mlir
    %r = shard.getitem %t[%i] : tensor<9x4xf32>, tensor<5x3xi32> -> tensor<5x3x4xf32>
    %s = shard.getitem %u[%i] dim 1 ignore -100 : tensor<4x9xf32>, tensor<5x3xi32> -> tensor<4x5x3xf32>
    ```

    Constraints: `dim` is a dimension of the table.
  }];
  let arguments = (ins Shard_Tensor:$table, Shard_IndexTensor:$index,
    DefaultValuedAttr<Shard_IntAttr, "0">:$dim, OptionalAttr<Shard_IntAttr>:$ignore);
  let assemblyFormat = [{
    $table `[` $index `]` (`dim` $dim^)? (`ignore` $ignore^)? attr-dict
    `:` type($table) `,` type($index) `->` type($result)
  }];
  let extraClassDeclaration = "bool getWrap() { return true; }";
}

def Shard_IndexAddOp : Shard_IndexOp<"index_add", Shard_AddsRows> {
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
}

// Such an op needs no verifier and no sharding rule of its own.
class Shard_AlongDimOp<string mnemonic, dag attributes = (ins)> : Shard_Op<mnemonic, [
    Pure, Shard_AlongDim, DeclareOpInterfaceMethods<ShapedOpInterface>]> {
  let arguments = !con((ins Shard_Tensor:$input, Shard_IntAttr:$dim), attributes);
  let results = (outs Shard_Tensor:$result);
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferTypes(Types &types) {
      types.push_back(getInput().getType());
      return verifyDim(*this, getDim(), getInput().getType());
    }
  }];
}

def Shard_CumsumOp : Shard_AlongDimOp<"cumsum", (ins UnitAttr:$reverse)> {
  let summary = "Gives the inclusive sums along a dimension";
  let description = [{
    For `dim 0`, `result[i, ...] = input[0, ...] + ... + input[i, ...]`. With `reverse`, the sums run
    from the last position to `i` instead. The terms are added in order. f32 is summed in f64, and f16
    and bf16 in f32, and each result is narrowed once. Integers wrap, and on i1 the sum is "or".

    Every dimension but `dim` may be cut. A tensor that is cut along `dim` is moved first.

    ```mlir
    %r = shard.cumsum %x dim 1 : tensor<4x9xf32> -> tensor<4x9xf32>
    ```

    Constraints: `dim` is a dimension of the input.
  }];
  let assemblyFormat = [{
    $input `dim` $dim (`reverse` $reverse^)? attr-dict `:` type($input) `->` type($result)
  }];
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

#endif
