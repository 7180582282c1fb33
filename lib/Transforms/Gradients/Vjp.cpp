#include "Gradients/Pullback.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_VJPPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

using namespace gradients;

/// The attributes of the cotangent or gradient of the result or argument of that number. Each term
/// of a pending reduction has the whole value's derivative, so `partial` becomes `replicate`.
DictionaryAttr adjointAttributes(MeshOp mesh, ShardingAttr primal, unsigned number) {
  Sharding sharding =
      primal ? primal.getValue() : Sharding{std::vector<Placement>(mesh.getSizes().size())};
  for (Placement &placement : sharding.placements) {
    placement.openSizes = false;
    if (placement.isPartial())
      placement = {};
  }
  Builder builder(mesh);
  auto placed = ShardingAttr::get(builder.getContext(),
                                  FlatSymbolRefAttr::get(mesh.getSymNameAttr()), sharding);
  return builder.getDictionaryAttr(
      {{attr::sharding, placed}, {attr::adjointOf, builder.getI64IntegerAttr(number)}});
}

LogicalResult differentiate(func::FuncOp function, MeshOp mesh, bool widensF32) {
  SmallVector<Value> sources;
  for (BlockArgument argument : function.getArguments()) {
    if (holdsFloats(argument) && !function.getArgAttr(argument.getArgNumber(), attr::noGradient))
      sources.push_back(argument);
  }
  // To a second derivative, these are arguments and results like any other.
  auto unmark = [](unsigned, NamedAttrList &attributes) { attributes.erase(attr::adjointOf); };
  editArgumentAttributes(function, unmark);
  editResultAttributes(function, unmark);

  Operation *exit = returnOf(function);
  ImplicitLocOpBuilder builder(exit->getLoc(), exit);
  const SmallVector<Operation *> primalOps = opsFrom(function.front());
  // Rules may add ops among the primal ones too.
  Operation *border = arith::ConstantIndexOp::create(builder, 0);
  Pullback pullback(builder, primalOps, sources);
  pullback.widensF32 = widensF32;
  SmallVector<DictionaryAttr> argumentAttributes, resultAttributes;
  function.getAllArgAttrs(argumentAttributes);
  function.getAllResultAttrs(resultAttributes);
  for (auto [number, result] : llvm::enumerate(exit->getOperands())) {
    if (!holdsFloats(result))
      continue;
    pullback.add(result, function.front().addArgument(result.getType(), exit->getLoc()));
    argumentAttributes.push_back(adjointAttributes(
        mesh, function.getResultAttrOfType<ShardingAttr>(number, attr::sharding), number));
  }
  const LogicalResult outcome = pullback.run();

  for (Value source : sources) {
    const unsigned number = cast<BlockArgument>(source).getArgNumber();
    builder.setLoc(source.getLoc());
    exit->insertOperands(exit->getNumOperands(), pullback.cotangentOrZeros(source));
    resultAttributes.push_back(adjointAttributes(
        mesh, function.getArgAttrOfType<ShardingAttr>(number, attr::sharding), number));
  }
  updateFunctionType(function);
  function.setAllArgAttrs(argumentAttributes);
  function.setAllResultAttrs(resultAttributes);
  // An index op can go too, since its primal reports the same bad positions.
  eraseUnused(
      opsFrom(function.front(), std::distance(function.front().begin(), border->getIterator())));
  return outcome;
}

LogicalResult verifyAndDifferentiate(func::FuncOp function, bool widensF32) {
  if (perRankMesh(function))
    return function.emitError() << "@" << function.getName() << " is per-rank, but only a "
                                << "function on whole tensors has gradients";
  FailureOr<MeshOp> mesh = requireMesh(function);
  if (failed(mesh) || failed(requireTensorSignature(function, "have gradients")))
    return failure();
  if (!SymbolTable::symbolKnownUseEmpty(function, function->getParentOp()))
    return function.emitError() << "@" << function.getName() << " is called, so its signature "
                                << "cannot change; inline the calls first";
  return failed(requireStaticTypes(function, "shard-bind"))
             ? failure()
             : differentiate(function, *mesh, widensF32);
}

struct VjpPass : impl::VjpPassBase<VjpPass> {
  using Base::Base;

  void runOnOperation() override {
    const FailureOr<bool> widensF32 = parseAccumulator(getOperation(), accumulator);
    DenseSet<Operation *> callees;
    getOperation().walk([&](CallPerRankOp call) { callees.insert(calleeOf(call)); });
    if (failed(widensF32) || failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return callees.contains(function) ? success()
                                            : verifyAndDifferentiate(function, *widensF32);
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
