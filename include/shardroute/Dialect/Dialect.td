#ifndef SHARDROUTE_DIALECT_DIALECT_TD
#define SHARDROUTE_DIALECT_DIALECT_TD

include "shardroute/Dialect/Interfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Shard_Dialect : Dialect {
  let name = "shard";
  let cppNamespace = "::shardroute";
  let summary = "Tensors that are spread over ranks, and indexing into them";
  let description = [{
    A program is written on whole tensors, and says on its arguments and results how they are
    placed on a mesh of ranks. Placements never change its meaning. Partitioning turns it into a
    per-rank function, whose types are local and which calls collectives.

    Elements are i1, i8, i16, i32, i64, f16, bf16, f32 or f64, and indices are i32 or i64. Ops that
    only copy bits also take [unsigned integers, 8-bit floats and complex numbers](indexing.md#element-types).

    This dialect is unrelated to MLIR's own `shard` dialect, and cannot be loaded beside it.

    | Attribute | On | Meaning |
    |---|---|---|
    | `shard.sharding` | argument, result | Its placement. An argument without one is replicated. |
    | `shard.invariant` | argument | Given once, when the program is prepared. |
    | `shard.donate` | argument | The program may overwrite it, so `index_add` works in place. |
    | `shard.no_gradient` | argument | Its [gradient](gradients.md) is not wanted. |
    | `shard.per_rank = @m` | function | Written for one rank of the mesh. Each rank binds `?` for itself. |
    | `shard.whole_shape` | argument, result | In a per-rank function, the shape that `shard.sharding` cuts. |
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let extraClassDeclaration = [{
    void registerAttributes();
  }];
}

def Shard_ShardingAttr : AttrDef<Shard_Dialect, "Sharding"> {
  let mnemonic = "sharding";
  let summary = "How a tensor is placed on a mesh";
  let description = [{
    One placement for each axis of the mesh, where W is that axis's size:

    | Placement | Each rank along the axis holds |
    |---|---|
    | `replicate` | everything |
    | `shard(d)` | a block of dimension `d`: `ceil(n / W)` each until they run out, so 5 over 4 is 2, 2, 1, 0 |
    | `shard(d, sizes = [3, 0, 7])` | a block of the given size |
    | `shard(d, sizes = ?)` | the block that it brings as an argument, or ends up with as a result; otherwise the default |
    | `partial(sum)`, also `max`, `min` | a term of a reduction that is still to be done |
    | `zigzag(d)` | of 2W blocks cut as `shard` cuts them, block r followed by block 2W-1-r |
    | `hashed(d)` | one position of each W in a row, chosen by [a hash](placements.md#hashed), in ascending order |
    | `root(k)` | everything if its coordinate is `k`; elsewhere the tensor is absent, and its local extents are 0 |

    Axes that cut the same dimension nest from left to right, unless `order` lists the axes
    outermost first. Only the outermost cut of a dimension may give `sizes`. All `partial` axes
    name the same reduction.

    ```mlir
    #shard.sharding<@m, [shard(0)]>
    #shard.sharding<@m, [shard(0), shard(0)], order = [1, 0]>
    ```
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$mesh, 
    AttrParameter<"::shardroute::Sharding", "", "const ::shardroute::Sharding &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Shard_AxisAttr : AttrDef<Shard_Dialect, "Axis"> {
  let mnemonic = "axis";
  let summary = "One or more axes of a mesh";
  let description = [{
    Ops spell it `@m[x]` or `@m[y, x]`. The ranks that differ only along these axes form a group, in
    which they are numbered row-major along the axes as listed. Each group works by itself.

    A table of sizes or requests has an entry for each member. Where groups differ, it lists one
    group after another, row-major along the remaining axes.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"::mlir::StringAttr">:$names);
  let hasCustomAssemblyFormat = 1;
}

def Shard_ReductionAttr : I64EnumAttr<"ReductionKind", "sum, max or min", [
    I64EnumAttrCase<"Sum", 0, "sum">, I64EnumAttrCase<"Max", 1, "max">,
    I64EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::shardroute";
}

def Shard_CombinerAttr : I64EnumAttr<"CombinerKind", "sum, max, min or set", [
    I64EnumAttrCase<"Sum", 0, "sum">, I64EnumAttrCase<"Max", 1, "max">,
    I64EnumAttrCase<"Min", 2, "min">, I64EnumAttrCase<"Replace", 3, "replace">,
    I64EnumAttrCase<"Set", 4, "set">]> {
  let cppNamespace = "::shardroute";
}

// I64Attr's accessors are unsigned, which would turn `ignore -100` into a huge number.
def Shard_IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer">;

class Shard_TensorOf<list<Type> elements, string wanted>
    : RankedTensorOf<elements, [CPred<"!::llvm::cast<::mlir::RankedTensorType>($_self).getEncoding()">]> {
  let summary = wanted;
}

// i128 is what `shard-carry-as-bits` makes of complex<f64>.
def Shard_Tensor : Shard_TensorOf<[I1, I8, I16, I32, I64, F16, BF16, F32, F64, UI8, UI16, UI32, UI64,
    F8E4M3FN, F8E5M2, Complex<F32>, Complex<F64>, I128],
    "a tensor of i1, i8 to i64, ui8 to ui64, f8E4M3FN, f8E5M2, f16, bf16, f32, f64, or complex f32 or f64">;
def Shard_IndexTensor : Shard_TensorOf<[I32, I64], "a tensor of i32 or i64">;
def Shard_OwnersTensor : Shard_TensorOf<[I32], "a tensor of i32">;
def Shard_FaultsTensor : Shard_TensorOf<[I64], "a tensor of i64">;

// An entry for each member of a group along the op's `axis`, and perhaps for one group after
// another. It is stored as a plain array, as programs of every release have it.
class Shard_RankTableKind;
def Shard_RankTable : DenseArrayAttrBase<"DenseI64ArrayAttr", "int64_t", "i64">, Shard_RankTableKind;
def Shard_OptionalRankTable : OptionalAttr<Shard_RankTable>, Shard_RankTableKind;

class Shard_Op<string mnemonic, list<Trait> own = []> : Op<Shard_Dialect, mnemonic> {
  list<string> rankTables = !foreach(i,
    !filter(i, !range(!size(arguments)), !initialized(!getdagarg<Shard_RankTableKind>(arguments, i))),
    !getdagname(arguments, i));
  let traits = own # [RankTablesOpInterface, Shard_RankTables<rankTables>];
}

#endif
