#include "NativeCode.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Queries.h"
#include "shardroute/Dialect/Resharding.h"
#include "shardroute/Transforms/Passes.h"

#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Interfaces/LoopLikeInterface.h>

using namespace mlir;

namespace shardroute::jit {

TensorInfo tensorInfoOf(Type type) {
  auto tensor = cast<ShapedType>(type);
  return {.dtype = toDLPack(*toElementType(tensor.getElementType())),
          .shape = tensor.getShape().vec(),
          .wholeShape = tensor.getShape().vec(),
          .spans = Part::whole(tensor.getShape().vec()).dims};
}

Result<NativeCode> lowerToLLVM(Session &session, ModuleOp module, const std::string &entry,
                               const CodeOptions &options) {
  NativeCode native;
  runtime::Code &code = native.code;
  auto function = module.lookupSymbol<func::FuncOp>(entry);
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (function.getArgAttr(number, attr::state))
      code.stateBytes.push_back(byteSize(cast<ShapedType>(type)));
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (function.getResultAttr(number, attr::residual))
      code.residualBytes.push_back(byteSize(cast<ShapedType>(type)));
  if (func::FuncOp backward = backwardOf(function))
    native.backwardName = (entryPrefix + backward.getName()).str();
  for (StringRef site : module->getAttrOfType<ArrayAttr>(attr::sites).getAsValueRange<StringAttr>())
    code.sites.push_back(site.str());

  if (auto groups = module->getAttrOfType<ArrayAttr>(attr::groups))
    for (AxisAttr axis : groups.getAsRange<AxisAttr>())
      code.groups.push_back(axisNumbers(lookupMesh(module, axis.getMesh()), axis));
  if (auto reshards = module->getAttrOfType<ArrayAttr>(attr::reshards))
    for (ArrayAttr description : reshards.getAsRange<ArrayAttr>())
      code.reshardings.push_back(reshardingOf(module, description));
  for (auto [name, bytes] : {std::pair(attr::plannedBytes, &code.plannedBytes),
                             {attr::windowBytes, &code.windowBytes},
                             {attr::clearedBytes, &code.clearedBytes}})
    if (auto stated = module->getAttrOfType<IntegerAttr>(name))
      *bytes = stated.getInt();

  SHARDROUTE_TRY(session.run(module, [&](OpPassManager &manager) {
    if (!options.plain)
      buildFusionPipeline(manager, options.device, options.sparesMemory);
    buildMemoryPipeline(manager, options.device);
  }));
  module.walk([&](CallOp call) { code.multiplies |= call.getCallee() == Callee::Multiply; });
  native.donors = function->getAttrOfType<DenseI64ArrayAttr>(attr::donors).asArrayRef().vec();
  for (func::FuncOp planned : module.getOps<func::FuncOp>())
    code.workspaceBytes = std::max(
        code.workspaceBytes, planned->getAttrOfType<IntegerAttr>(attr::workspaceBytes).getInt());

  native.runName = (entryPrefix + entry).str();
  if (auto preparer = function->getAttrOfType<FlatSymbolRefAttr>(attr::prepare))
    native.prepareName = (entryPrefix + preparer.getValue()).str();
  module.walk([&](Operation *op) {
    native.worthOptimizing |= isa<linalg::LinalgOp, LoopLikeOpInterface>(op);
  });
  SHARDROUTE_TRY(session.run(module, [&](OpPassManager &manager) {
    if (options.plain)
      manager.addPass(createOutlineLoopsPass());
    else if (options.device == kDLCPU)
      buildVectorPipeline(manager, options.isa);
    manager.addPass(createLowerToLLVMPass());
  }));
  return native;
}

} // namespace shardroute::jit
