#include "Intake/RefineShapes.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Resharding.h"
#include "shardroute/Dialect/Routes.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_SPECIALIZEPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Leaves only the rank's own group in each table that lists them all.
void narrowTables(RankTablesOpInterface op, int64_t rank) {
  auto axis = op->getAttrOfType<AxisAttr>("axis");
  if (!axis)
    return;
  const AxisInfo info = *resolveAxis(op, axis);
  MeshOp mesh = lookupMesh(op, axis.getMesh());
  const int64_t group = RankGroups(mesh.getSizes().vec(), axisNumbers(mesh, axis)).groupOf(rank);
  for (StringRef name : op.getRankTables())
    if (auto table = op->getAttrOfType<DenseI64ArrayAttr>(name); table && info.listsGroups(table))
      op->setAttr(name,
                  DenseI64ArrayAttr::get(op->getContext(),
                                         table.asArrayRef().slice(group * info.size, info.size)));
}

void foldIfIdentity(ReshardOp op) {
  if (!stepsOf(op).isIdentity)
    return;
  op.replaceAllUsesWith(op.getInput());
  op.erase();
}

struct SpecializePass : impl::SpecializePassBase<SpecializePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(forEachEntry(getOperation(), [&](func::FuncOp function) {
          return success(succeeded(specializeBoth(function, preparerOf(function))) &&
                         succeeded(specializeBackward(function)));
        })))
      signalPassFailure();
  }

  /// The preparer comes first, because its results are the function's state.
  LogicalResult specializeBoth(func::FuncOp function, func::FuncOp preparer) {
    if (failed(verifyRank(function)))
      return failure();
    FailureOr<std::vector<Shape>> arguments = localShapes(function);
    if (failed(arguments))
      return failure();
    if (preparer) {
      std::vector<Shape> invariants;
      for (auto [number, shape] : llvm::enumerate(*arguments))
        if (function.getArgAttr(number, attr::invariant))
          invariants.push_back(shape);
      if (failed(specialize(preparer, invariants)))
        return failure();
      for (Type state : preparer.getResultTypes())
        arguments->push_back(cast<ShapedType>(state).getShape().vec());
    }
    return success(succeeded(specialize(function, *arguments)) &&
                   succeeded(verifyStatedResults(function)));
  }

  /// Each argument of a backward function has the shape of a result or of the state of `forward`.
  LogicalResult specializeBackward(func::FuncOp forward) {
    func::FuncOp backward = backwardOf(forward);
    if (!backward)
      return success();
    std::vector<Shape> arguments;
    for (BlockArgument argument : backward.getArguments()) {
      auto result =
          backward.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), attr::adjointOf);
      const bool isCotangent = result && result.getValue().ult(forward.getNumResults());
      Type type =
          isCotangent ? forward.getResultTypes()[result.getInt()] : originOf(argument).getType();
      auto tensor = dyn_cast<RankedTensorType>(type);
      arguments.push_back(tensor ? tensor.getShape().vec() : Shape());
    }
    return success(succeeded(specialize(backward, arguments)) &&
                   succeeded(verifyStatedResults(backward)));
  }

  LogicalResult verifyRank(func::FuncOp function) {
    if (failed(requirePerRank(function)))
      return failure();
    MeshOp mesh = lookupMesh(function, perRankMesh(function));
    if (failed(requireStaticMesh(mesh)))
      return failure();
    if (rank >= 0 && rank < product(mesh.getSizes()))
      return success();
    return mesh.emitError() << "got rank " << rank.getValue() << ", but the ranks of @"
                            << mesh.getName() << " go from 0 to " << product(mesh.getSizes()) - 1;
  }

  /// The shapes of the arguments, but for the state.
  FailureOr<std::vector<Shape>> localShapes(func::FuncOp function) {
    size_t count = 0;
    while (count < function.getNumArguments() && !function.getArgAttr(count, attr::state))
      ++count;
    FailureOr<std::vector<Shape>> given = parseShapes(function, shapes, count);
    if (failed(given) || !given->empty())
      return given;
    std::vector<Shape> stated;
    for (BlockArgument argument : function.getArguments().take_front(count)) {
      std::optional<Layout> layout =
          statedLayout(function, function.getArgAttrDict(argument.getArgNumber()));
      auto type = dyn_cast<RankedTensorType>(argument.getType());
      stated.push_back(layout ? layout->part(rank).shape()
                       : type ? type.getShape().vec()
                              : Shape());
    }
    return stated;
  }

  LogicalResult specialize(func::FuncOp function, ArrayRef<Shape> arguments) {
    int64_t next = 0;
    function.walk([&](CollectiveOpInterface collective) { collective.setSequence(next++); });
    function.walk([&](RankTablesOpInterface op) { narrowTables(op, rank); });
    function->setAttr(attr::rank, Builder(&getContext()).getI64IntegerAttr(rank));
    if (failed(refineShapes(function, arguments)))
      return failure();
    function.walk(foldIfIdentity);
    return success();
  }

  LogicalResult verifyStatedResults(func::FuncOp function) {
    for (auto [number, type] : llvm::enumerate(function.getResultTypes())) {
      std::optional<Layout> layout = statedLayout(function, function.getResultAttrDict(number));
      if (layout && cast<ShapedType>(type).getShape().vec() != layout->part(rank).shape())
        return function.emitError() << "result " << number << " has type " << type
                                    << ", but its placement gives this rank the shape "
                                    << listToString(layout->part(rank).shape());
    }
    return success();
  }
};

} // namespace
} // namespace shardroute
