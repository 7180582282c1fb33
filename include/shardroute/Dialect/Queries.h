// Questions that verifiers, passes and the JIT ask about ops of the dialect.
#pragma once

#include "shardroute/Dialect/Dialect.h"

#include <mlir/Interfaces/FunctionInterfaces.h>

namespace shardroute {

using EmitError = llvm::function_ref<mlir::InFlightDiagnostic()>;

/// The runtime's name for an element type, if it has one.
std::optional<ElementType> toElementType(mlir::Type type);
/// The elements that callers see in an argument or a result with these attributes, which may be
/// null.
ElementType declaredElements(mlir::Type tensor, mlir::DictionaryAttr attributes);
/// The integers that hold the bits of elements which are only copied. Null for any other type.
mlir::IntegerType carrierOf(mlir::Type element);
/// The bytes of a tensor or buffer whose shape is static, and whose elements are numbers.
int64_t byteSize(mlir::ShapedType type);
int64_t elementBytes(mlir::Type type);

/// The type in which these elements are summed: f32 for f16 and bf16, and f64 for f32 if asked.
mlir::Type summingType(mlir::Type element, bool widenF32 = false);

/// Whether a lowered op keeps the subtotals of such a table in a wider type.
bool widensUpdates(mlir::Operation *op, mlir::ShapedType table, bool widenF32);

/// The product of the extents, which is dynamic if one of them is.
int64_t productOrDynamic(llvm::ArrayRef<int64_t> shape);
/// The extent that all ranks have, or the dynamic one if they differ.
int64_t commonExtent(llvm::ArrayRef<int64_t> sizes);
int64_t total(llvm::ArrayRef<int64_t> sizes);

/// The mesh of that name around `op`, or null.
MeshOp lookupMesh(mlir::Operation *op, mlir::FlatSymbolRefAttr name);
/// The mesh of a per-rank function, or null for one on whole tensors.
mlir::FlatSymbolRefAttr perRankMesh(mlir::Operation *function);

/// The one mesh that a function runs on: the one that it names, or else the module's first.
/// Null if the module has none.
mlir::FailureOr<MeshOp> meshOf(mlir::FunctionOpInterface function);

/// The rank that the op's function has been specialized for.
std::optional<int64_t> specializedRank(mlir::Operation *op);

/// The numbers of some axes of a mesh, and back.
Shape axisNumbers(MeshOp mesh, AxisAttr axis);
AxisAttr axisAttr(MeshOp mesh, llvm::ArrayRef<int64_t> numbers);

/// A group of ranks along mesh axes, as an op sees it.
struct AxisInfo {
  /// Dynamic until the mesh is bound.
  int64_t size;
  /// The rank's number in its group. Known once the op's function is specialized.
  std::optional<int64_t> coordinate;
  /// The ranks in all groups together. Dynamic until the mesh is bound.
  int64_t meshRanks = 1;

  /// Whether a table lists one group after another. None does once it is specialized.
  bool listsGroups(llvm::ArrayRef<int64_t> table) const {
    return !coordinate && size != meshRanks && std::ssize(table) == meshRanks;
  }
  /// The sum of a group's entries, or dynamic if groups differ in that.
  int64_t totalOf(llvm::ArrayRef<int64_t> table) const;
  /// This rank's entry in a table, or else the entry that all ranks share, or else dynamic.
  int64_t entryOf(llvm::ArrayRef<int64_t> table) const {
    return coordinate && !table.empty() ? table[*coordinate] : commonExtent(table);
  }
};

/// Reports an error unless `op` is in a per-rank function whose mesh has that axis. A null axis
/// stands for this rank alone.
mlir::FailureOr<AxisInfo> resolveAxis(mlir::Operation *op, AxisAttr axis);

/// Reports an error if the op does not fit its input or its mesh.
mlir::FailureOr<ResolvedTransfer> resolveTransfer(TransferOpInterface op);

/// Reports an error unless the sharding fits its mesh and a tensor of that shape.
llvm::LogicalResult verifyShardingAttr(mlir::Operation *op, ShardingAttr sharding,
                                       llvm::ArrayRef<int64_t> shape, EmitError emitError);

/// The layout that the attributes of an argument or result state, if they state one.
std::optional<Layout> statedLayout(mlir::Operation *function, mlir::DictionaryAttr attributes);

/// Gives a newly built, well-formed op the result types that it infers.
template <typename Op>
Op withInferredTypes(Op op) {
  llvm::SmallVector<mlir::RankedTensorType> types;
  if (llvm::succeeded(op.inferTypes(types)))
    for (auto [result, type] : llvm::zip_equal(op->getResults(), types))
      result.setType(type);
  return op;
}

/// The bits of an integer or a float, as the runtime's parameters hold them.
inline int64_t bitsOf(mlir::TypedAttr scalar) {
  auto real = llvm::dyn_cast<mlir::FloatAttr>(scalar);
  llvm::APInt bits =
      real ? real.getValue().bitcastToAPInt() : llvm::cast<mlir::IntegerAttr>(scalar).getValue();
  return static_cast<int64_t>(bits.getZExtValue());
}

/// All at once, since setting one's attributes makes a list of all, which the context then keeps.
using AttributeEdit = llvm::function_ref<void(unsigned number, mlir::NamedAttrList &)>;
void editArgumentAttributes(mlir::func::FuncOp function, AttributeEdit edit);
void editResultAttributes(mlir::func::FuncOp function, AttributeEdit edit);

} // namespace shardroute
