#include "Fusion/WidenSums.h"
#include "Intake/RefineShapes.h"
#include "LLVM/ExpandArithmetic.h"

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

bool readsElements(OpOperand &use) {
  if (auto op = dyn_cast<linalg::LinalgOp>(use.getOwner()))
    return op.payloadUsesValueFromOperand(&use) ||
           (op.isDpsInit(&use) && !op.getMatchingIndexingMap(&use).isProjectedPermutation());
  return !isa<tensor::DimOp>(use.getOwner());
}

bool computesOnElements(OpOperand &use) {
  Operation *user = use.getOwner();
  return (isa<linalg::LinalgOp>(user) || user->hasTrait<OpTrait::Elementwise>()) &&
         readsElements(use);
}

/// Otherwise a sum into one would start from whatever each rank's workspace held.
void zeroEmptyTensors(func::FuncOp function, bool (*needsZeros)(OpOperand &)) {
  function.walk([&](tensor::EmptyOp empty) {
    const RankedTensorType type = empty.getType();
    if (llvm::is_contained(type.getShape(), 0) || llvm::none_of(empty->getUses(), needsZeros))
      return;
    ImplicitLocOpBuilder builder(empty.getLoc(), empty);
    Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(type.getElementType()));
    auto zeros = linalg::FillOp::create(builder, zero, builder.clone(*empty)->getResult(0));
    empty.getResult().replaceUsesWithIf(zeros.getResult(0), needsZeros);
  });
}

struct BindPass : impl::BindPassBase<BindPass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([](Operation *op) { dropPromises(op, /*isAsWritten=*/true); });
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
    // What partitioning has left empty is written before it is read.
    if (perRankMesh(function)) {
      zeroEmptyTensors(function, computesOnElements);
      function.walk(exposeSums);
      return success();
    }
    FailureOr<std::vector<Shape>> parsed =
        parseShapes(function, shapes, function.getNumArguments());
    if (failed(parsed) || failed(refineShapes(function, *parsed)))
      return failure();
    zeroEmptyTensors(function, readsElements);
    function.walk(exposeSums);
    return success();
  }
};

} // namespace
} // namespace shardroute
