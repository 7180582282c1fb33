#include "RefineShapes.h"

#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_BINDPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

LogicalResult bindMeshOp(MeshOp mesh, int64_t ranks) {
  if (ranks == 0 && ShapedType::isDynamicShape(mesh.getSizes()))
    return mesh.emitError("the mesh has an axis of size ?, so `ranks` must be given");
  Result<Shape> sizes = bindMesh(mesh.getSizes().vec(), ranks ? ranks : product(mesh.getSizes()));
  if (!sizes.ok())
    return mesh.emitError(sizes.status().message());
  mesh.setSizes(*sizes);
  return success();
}

void addMesh(ModuleOp module, int64_t ranks) {
  OpBuilder builder(module.getContext());
  SymbolTable(module).insert(MeshOp::create(builder, module.getLoc(), "ranks",
                                            builder.getStrArrayAttr({"x"}), ArrayRef(ranks)),
                             module.getBody()->begin());
}

struct BindPass : impl::BindPassBase<BindPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(bindMeshes()) || failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return bindShapes(function);
        })))
      signalPassFailure();
  }

  LogicalResult bindMeshes() {
    if (ranks < 0 || ranks > maxRanks)
      return emitError(getOperation().getLoc())
             << "got " << ranks.getValue() << " ranks, but a mesh has from 1 to " << maxRanks;
    auto bindMeshOf = [&](func::FuncOp function) -> LogicalResult {
      FailureOr<MeshOp> mesh = meshOf(function);
      if (succeeded(mesh) && !*mesh)
        addMesh(getOperation(), std::max<int64_t>(ranks, 1));
      return failed(mesh) || !*mesh ? LogicalResult(mesh) : bindMeshOp(*mesh, ranks);
    };
    // Sizes and roots can be checked only now, and refinement relies on them.
    return success(succeeded(forEachFunction(getOperation(), bindMeshOf)) &&
                   succeeded(verify(getOperation())));
  }

  LogicalResult bindShapes(func::FuncOp function) {
    if (perRankMesh(function))
      return success();
    FailureOr<std::vector<Shape>> parsed =
        parseShapes(function, shapes, function.getNumArguments());
    return failed(parsed) ? failure() : refineShapes(function, *parsed);
  }
};

} // namespace
} // namespace shardroute
