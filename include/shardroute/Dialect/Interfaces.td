#ifndef SHARDROUTE_DIALECT_INTERFACES_TD
#define SHARDROUTE_DIALECT_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Shard_Interface<string name> : OpInterface<name> {
  let cppNamespace = "::shardroute";
}

def ShapedOpInterface : Shard_Interface<"ShapedOpInterface"> {
  let description = [{
    An op whose result types follow from its operands and attributes, and from the rank once its
    function is specialized. Verification, building and shape refinement all use this one method.
  }];
  let methods = [
    InterfaceMethod<"Appends the result types, or reports why the op is malformed.",
      "::llvm::LogicalResult", "inferTypes",
      (ins "::llvm::SmallVectorImpl<::mlir::RankedTensorType> &":$types)>
  ];
  let verify = "return ::shardroute::verifyInferredTypes($_op);";
}

def IndexOpInterface : Shard_Interface<"IndexOpInterface"> {
  let description = "An op that reads rows of a table at the positions of an index, or updates them.";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getTable">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getIndex">,
    InterfaceMethod<"The indexed dimension of the table, or the first of them.", "int64_t", "getDim">,
    InterfaceMethod<"Whether negative positions count from the end.", "bool", "getWrap">,
    InterfaceMethod<"The position that asks for nothing, or null.", "::mlir::IntegerAttr",
      "getIgnoreAttr">,
    InterfaceMethod<"The rows to write, or null if it only reads.", "::mlir::Value", "getUpdates">,
    InterfaceMethod<"How a row and its updates become one, or nothing if it only reads.",
      "::std::optional<::shardroute::CombinerKind>", "getCombiner">
  ];
  let extraClassDeclaration = [{
    /// `getIndex`, and those of the next dimensions.
    ::mlir::OperandRange getIndices();
    /// Whether the index has a position for each element, and not for each row.
    bool isPerElement();
    /// What it reads or writes: its result, or its updates.
    ::mlir::TypedValue<::mlir::RankedTensorType> getRowsValue();
    /// The dimensions of those that count the entries of the index.
    ::shardroute::Span getEntryDims();
    /// Whether a strategy takes it as it is. Any other op is first folded into such ones.
    bool isPlain();
  }];
}

def BagsOpInterface : Shard_Interface<"BagsOpInterface"> {
  let description = "An op whose index is divided into bags, by its rows, by lengths or by offsets.";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getIndex">,
    InterfaceMethod<"May be null.", "::mlir::TypedValue<::mlir::RankedTensorType>", "getLengths">,
    InterfaceMethod<"May be null.", "::mlir::TypedValue<::mlir::RankedTensorType>", "getOffsets">,
    InterfaceMethod<"The position that asks for nothing, or null.", "::mlir::IntegerAttr",
      "getIgnoreAttr">
  ];
  let extraClassDeclaration = [{
    /// Whether the index has one dimension, so that only its offsets say where it could be cut.
    bool isFlat();
    /// The bags in each row of the index, or in a flat one, and in all. Both may be dynamic.
    int64_t getBagsPerRow();
    int64_t getBagCount();
  }];
}

def PoolingOpInterface : OpInterface<"PoolingOpInterface", [BagsOpInterface]> {
  let cppNamespace = "::shardroute";
  let description = "An op that pools the rows of a table by bags, or adds a bag's row to them.";
  let methods = [
    InterfaceMethod<"", "::shardroute::PoolingKind", "getPooling">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getTable">,
    InterfaceMethod<"May be null.", "::mlir::TypedValue<::mlir::RankedTensorType>", "getWeights">,
    InterfaceMethod<"A row for each bag, if the op sets the entries' rows beside those. Else null.",
      "::mlir::TypedValue<::mlir::RankedTensorType>", "getProbes", (ins), "", "return {};">,
    InterfaceMethod<"As in `IndexOpInterface`.", "::mlir::Value", "getUpdates">,
    InterfaceMethod<"Likewise.", "::std::optional<::shardroute::CombinerKind>", "getCombiner">
  ];
}

def CollectiveOpInterface : Shard_Interface<"CollectiveOpInterface"> {
  let description = [{
    An op that all ranks along an axis issue together. It is pure while its function is the same for
    all ranks, so that it can be shared, hoisted and erased. Specializing gives it a sequence number
    and with that a side effect, so that no rank drops one that its peers still issue.
  }];
  let methods = [
    InterfaceMethod<"", "void", "setSequence", (ins "::std::optional<int64_t>":$number)>
  ];
}

def RankTablesOpInterface : Shard_Interface<"RankTablesOpInterface"> {
  let description = "Every op of the dialect. It follows from the op's `Shard_RankTable` attributes.";
  let methods = [
    StaticInterfaceMethod<"Their names.", "::llvm::SmallVector<::llvm::StringRef>", "getRankTables">
  ];
}

def TransferOpInterface : Shard_Interface<"TransferOpInterface"> {
  let description = "An op that changes which part of a tensor each rank along an axis holds.";
  let methods = [
    InterfaceMethod<"", "::shardroute::AxisAttr", "getAxis">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getInput">,
    InterfaceMethod<"The change as it is written, where sizes may be left out.",
      "::shardroute::Transfer", "getTransfer">
  ];
}

class Shard_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::shardroute::trait";
}

// See Dialect.h.
def Shard_Routed : Shard_Trait<"Routed">;
def Shard_ReadsPeers : Shard_Trait<"ReadsPeers">;
def Shard_AlongDim : Shard_Trait<"AlongDim">;
def Shard_PerElement : Shard_Trait<"PerElement">;
def Shard_ReadsRows : Shard_Trait<"ReadsRows">;
def Shard_AddsRows : Shard_Trait<"AddsRows">;

class Shard_RankTables<list<string> names> : Shard_Trait<"RankTables"> {
  let extraConcreteClassDeclaration = "static ::llvm::SmallVector<::llvm::StringRef> getRankTables() { return {" #
    !interleave(!foreach(name, names, "\"" # name # "\""), ", ") # "}; }";
}

#endif
