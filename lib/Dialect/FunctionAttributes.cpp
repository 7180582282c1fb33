// Verifies the `shard.*` attributes of functions, their arguments and their results.

#include "Support.h"
#include "shardroute/Dialect/Routes.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

template <typename Wanted>
LogicalResult verifyKind(NamedAttribute attribute, StringRef wanted, EmitError emitError) {
  if (isa<Wanted>(attribute.getValue()))
    return success();
  return emitError() << attribute.getName().getValue() << " is " << attribute.getValue()
                     << ", but must be " << wanted;
}

/// Verifies `shard.sharding` together with `shard.whole_shape`, on an argument or a result.
LogicalResult verifyPlaced(FunctionOpInterface function, Type type, DictionaryAttr attributes,
                           EmitError emitError) {
  auto sharding = attributes.getAs<ShardingAttr>(attr::sharding);
  auto wholeShape = attributes.getAs<DenseI64ArrayAttr>(attr::wholeShape);
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return emitError() << "has type " << type << ", but only a ranked tensor can be placed";
  FlatSymbolRefAttr mesh = perRankMesh(function);
  if (!mesh && wholeShape)
    return emitError() << attr::wholeShape << " belongs in a per-rank function, but this one is "
                       << "on whole tensors";
  if (!mesh)
    return verifyShardingAttr(function, sharding, tensor.getShape(), emitError);

  if (!sharding || !wholeShape)
    return emitError() << "types in a per-rank function are local, so " << attr::sharding << " and "
                       << attr::wholeShape << " come together or not at all";
  if (sharding.getMesh() != mesh)
    return emitError() << "is placed on " << sharding.getMesh() << ", but its function runs on "
                       << mesh;
  if (Result<int64_t> count = countElements(wholeShape.asArrayRef()); !count.ok())
    return emitError() << count.status().message();
  if (wholeShape.size() != tensor.getRank())
    return emitError() << "has type " << type << ", but its whole shape has " << wholeShape.size()
                       << " dimensions";
  return verifyShardingAttr(function, sharding, wholeShape, emitError);
}

/// The attributes that both arguments and results may have.
LogicalResult verifyValueAttribute(FunctionOpInterface function, Type type,
                                   DictionaryAttr attributes, NamedAttribute attribute,
                                   StringRef choices, EmitError emitError) {
  if (attribute.getName() == attr::adjointOf)
    return verifyKind<IntegerAttr>(attribute, "an integer", emitError);
  if (attribute.getName() == attr::residual)
    return verifyKind<UnitAttr>(attribute, "given without a value", emitError);
  if (attribute.getName() == attr::elementType) {
    auto stated = dyn_cast<TypeAttr>(attribute.getValue());
    if (stated && carrierOf(stated.getValue()) == getElementTypeOrSelf(type))
      return success();
    return emitError() << attr::elementType << " is " << attribute.getValue()
                       << ", but must be a type that is only copied, with the width of " << type;
  }
  LogicalResult kind = success();
  if (attribute.getName() == attr::sharding)
    kind = verifyKind<ShardingAttr>(attribute, "a #shard.sharding", emitError);
  else if (attribute.getName() == attr::wholeShape)
    kind = verifyKind<DenseI64ArrayAttr>(attribute, "an array<i64>", emitError);
  else
    return emitError() << "unknown attribute " << attribute.getName().getValue() << "; choose "
                       << choices;
  return failed(kind) ? kind : verifyPlaced(function, type, attributes, emitError);
}

} // namespace

LogicalResult ShardDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned number,
                                                     NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  auto emitError = [&] {
    Location loc = function.isExternal() || number >= function.front().getNumArguments()
                       ? op->getLoc()
                       : function.getArgument(number).getLoc();
    return mlir::emitError(loc) << "argument " << number << ": ";
  };
  DictionaryAttr attributes = function.getArgAttrDict(number);
  if (!llvm::is_contained({attr::invariant, attr::donate, attr::noGradient, attr::state},
                          attribute.getName()))
    return verifyValueAttribute(
        function, function.getArgumentTypes()[number], attributes, attribute,
        "shard.sharding, shard.invariant, shard.donate or shard.no_gradient", emitError);
  if (attributes.contains(attr::invariant) && attributes.contains(attr::donate))
    return emitError() << "is both invariant and donated, but an invariant is never written";
  return verifyKind<UnitAttr>(attribute, "given without a value", emitError);
}

LogicalResult ShardDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned number,
                                                        NamedAttribute attribute) {
  auto function = cast<FunctionOpInterface>(op);
  auto emitError = [&] { return op->emitError() << "result " << number << ": "; };
  return verifyValueAttribute(function, function.getResultTypes()[number],
                              function.getResultAttrDict(number), attribute, attr::sharding,
                              emitError);
}

LogicalResult ShardDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto emitError = [&] { return op->emitError(); };
  StringRef name = attribute.getName();
  if (isa<ModuleOp>(op) && llvm::is_contained({attr::sites, attr::groups, attr::reshards}, name))
    return verifyKind<ArrayAttr>(attribute, "an array", emitError);
  if ((isa<ModuleOp>(op) &&
       llvm::is_contained({attr::plannedBytes, attr::windowBytes, attr::clearedBytes}, name)) ||
      (op->hasTrait<trait::Routed>() && name == attr::rowElements) ||
      (isa<JaggedAllToAllOp>(op) && name == attr::perNode))
    return verifyKind<IntegerAttr>(attribute, "an integer", emitError);
  if ((op->hasTrait<trait::Routed>() && name == attr::hashed) ||
      (isa<GetItemOp>(op) && name == attr::noWrap) ||
      (op->getName().getStringRef() == "linalg.generic" && name == attr::invariant))
    return verifyKind<UnitAttr>(attribute, "given without a value", emitError);
  if (isa<RoutedAddOp, AccumulateOp, PushOp, PlannedPushOp, PeerAddOp, NodeAddOp>(op) &&
      name == attr::combiner) {
    if (!llvm::is_contained({CombinerKind::Sum, CombinerKind::Set}, statedCombiner(op)))
      return success();
    return emitError() << name << " is " << attribute.getValue()
                       << R"(, but must be "max", "min" or "replace")";
  }
  if (isa<FunctionOpInterface>(op)) {
    if (name == attr::prepare || name == attr::forward)
      return verifyKind<FlatSymbolRefAttr>(attribute, "the name of a function", emitError);
    if (name == attr::rank || name == attr::workspaceBytes)
      return verifyKind<IntegerAttr>(attribute, "an integer", emitError);
    if (name == attr::donors)
      return verifyKind<DenseI64ArrayAttr>(attribute, "an array<i64>", emitError);
    if (name == attr::perRank) {
      if (failed(verifyKind<FlatSymbolRefAttr>(attribute, "the name of a mesh", emitError)))
        return failure();
      if (!lookupMesh(op, perRankMesh(op)))
        return emitError() << "no shard.mesh is named " << attribute.getValue();
      return success();
    }
  }
  return emitError() << name << " has no meaning on " << op->getName()
                     << "; place a function's arguments and results, or use shard.redistribute";
}

} // namespace shardroute
