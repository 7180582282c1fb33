#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

LogicalResult verifyShardings(Operation *op, const char *role, TypeRange types,
                              ArrayAttr shardings) {
  if (shardings.size() != types.size())
    return op->emitOpError() << "has " << counted(types.size(), role) << ", but states "
                             << counted(shardings.size(), "sharding") << " for them";
  for (auto [type, sharding] : llvm::zip_equal(types, shardings.getAsRange<ShardingAttr>())) {
    for (const Placement &placement : sharding.getValue().placements)
      if (placement.openSizes)
        return op->emitOpError() << "states " << toString(placement)
                                 << ", but needs sizes that are given or left out";
    if (failed(verifyShardingAttr(op, sharding, cast<ShapedType>(type).getShape(),
                                  [&] { return op->emitOpError(); })))
      return failure();
  }
  return success();
}

/// With `?` for each extent in which ranks differ. Null while the mesh or the shape is open.
RankedTensorType typeOfParts(MeshOp mesh, RankedTensorType whole, ShardingAttr sharding) {
  if (!mesh || ShapedType::isDynamicShape(mesh.getSizes()) || !whole.hasStaticShape())
    return {};
  const Result<Layout> layout =
      Layout::create(mesh.getSizes().vec(), whole.getShape().vec(), sharding.getValue());
  return layout.ok() ? whole.clone(layout->commonShape(ShapedType::kDynamic)) : nullptr;
}

LogicalResult verifyParts(CallPerRankOp op, FlatSymbolRefAttr mesh, const char *role,
                          TypeRange wholes, ArrayAttr shardings, TypeRange declared) {
  if (wholes.size() != declared.size())
    return op.emitOpError() << "has " << counted(wholes.size(), role) << ", but "
                            << op.getCalleeAttr() << " has " << declared.size();
  for (auto [number, type, sharding, given] :
       llvm::enumerate(wholes, shardings.getAsRange<ShardingAttr>(), declared)) {
    if (sharding.getMesh() != mesh)
      return op.emitOpError() << "places " << role << " " << number << " on " << sharding.getMesh()
                              << ", but " << op.getCalleeAttr() << " runs on " << mesh;
    const auto whole = cast<RankedTensorType>(type), local = dyn_cast<RankedTensorType>(given);
    const RankedTensorType parts = typeOfParts(lookupMesh(op, mesh), whole, sharding);
    auto admits = [](int64_t stated, int64_t found) {
      return ShapedType::isDynamic(stated) || stated == found;
    };
    if (!local || local.getElementType() != whole.getElementType() ||
        local.getRank() != whole.getRank() ||
        (parts && !llvm::all_of_zip(local.getShape(), parts.getShape(), admits)))
      return op.emitOpError() << "has parts of " << (parts ? parts : whole) << " as " << role << " "
                              << number << ", but " << op.getCalleeAttr() << " has " << given;
  }
  return success();
}

} // namespace

LogicalResult CallPerRankOp::inferTypes(Types &types) {
  if (perRankMesh((*this)->getParentOfType<FunctionOpInterface>()))
    return emitOpError("works on whole tensors, but its function is per-rank; use func.call");
  for (Type type : getResultTypes()) {
    if (!types.emplace_back(cast<RankedTensorType>(type)).hasStaticShape())
      return emitOpError() << "has a result of " << type << ", but needs a static shape";
  }
  return success(
      succeeded(verifyShardings(*this, "operand", getInputs().getTypes(), getInputShardings())) &&
      succeeded(verifyShardings(*this, "result", getResultTypes(), getResultShardings())));
}

LogicalResult CallPerRankOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getCalleeAttr());
  if (!callee || callee.isExternal() || !perRankMesh(callee))
    return emitOpError() << "calls " << getCalleeAttr() << ", but needs a function with a body and "
                         << attr::perRank;
  const FlatSymbolRefAttr mesh = perRankMesh(callee);
  return success(succeeded(verifyParts(*this, mesh, "operand", getInputs().getTypes(),
                                       getInputShardings(), callee.getArgumentTypes())) &&
                 succeeded(verifyParts(*this, mesh, "result", getResultTypes(),
                                       getResultShardings(), callee.getResultTypes())));
}

} // namespace shardroute
