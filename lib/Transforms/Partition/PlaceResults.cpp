#include "Partition/Propagation.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_PLACERESULTSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

LogicalResult placeResults(func::FuncOp function) {
  FailureOr<MeshOp> mesh = meshToPropagateOn(function);
  if (failed(mesh) || !*mesh)
    return mesh;
  const OwningOpRef<func::FuncOp> copy = function.clone();
  exposeRules(*copy);
  Grid grid(*mesh);
  MoveCosts costs(grid);
  const Propagation propagation(grid, costs, *copy);
  editResultAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
    attributes =
        withSharding(function.getResultAttrDict(number), propagation.resultSharding(number));
  });
  return success();
}

struct PlaceResultsPass : impl::PlaceResultsPassBase<PlaceResultsPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), placeResults)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
