#include "Support/Support.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_KEEPCALLEEPLACEMENTSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Open sizes ask for no particular cut, so they leave a tensor where it is.
ShardingAttr promiseOf(Attribute attribute) {
  auto stated = dyn_cast_or_null<ShardingAttr>(attribute);
  return stated && llvm::none_of(stated.getValue().placements, std::mem_fn(&Placement::openSizes))
             ? stated
             : nullptr;
}

void keepPlacements(func::CallOp call, func::FuncOp callee) {
  ImplicitLocOpBuilder builder(call.getLoc(), call);
  for (OpOperand &operand : call->getOpOperands())
    if (ShardingAttr promise =
            promiseOf(callee.getArgAttr(operand.getOperandNumber(), attr::sharding)))
      operand.set(RedistributeOp::create(builder, operand.get(), promise));
  builder.setInsertionPointAfter(call);
  for (OpResult result : call.getResults()) {
    if (ShardingAttr promise =
            promiseOf(callee.getResultAttr(result.getResultNumber(), attr::sharding))) {
      auto placed = RedistributeOp::create(builder, result, promise);
      result.replaceAllUsesExcept(placed, placed);
    }
  }
}

bool statesPlacements(func::FuncOp function) {
  auto states = [](DictionaryAttr all) { return all.contains(attr::sharding); };
  return llvm::any_of(ArrayRef{function.getArgAttrsAttr(), function.getResAttrsAttr()},
                      [&](ArrayAttr list) {
                        return list && llvm::any_of(list.getAsRange<DictionaryAttr>(), states);
                      });
}

/// Inlining would silently give the callee its caller's meaning.
LogicalResult verifySameKind(func::CallOp call, func::FuncOp callee, bool callerIsPerRank) {
  if (!callerIsPerRank && perRankMesh(callee))
    return call.emitError() << "@" << callee.getName() << " is per-rank, but its caller works on "
                            << "whole tensors; call it with shard.call_per_rank";
  if (callerIsPerRank && !perRankMesh(callee) && statesPlacements(callee))
    return call.emitError() << "@" << callee.getName() << " places whole tensors, but its caller "
                            << "is per-rank; both must be of one kind";
  return success();
}

struct KeepCalleePlacementsPass : impl::KeepCalleePlacementsPassBase<KeepCalleePlacementsPass> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    // A function that states nothing takes its caller's kind, and hands that on.
    SmallVector<std::pair<func::FuncOp, bool>> pending;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (function.isPublic())
        pending.emplace_back(function, perRankMesh(function) != nullptr);
    DenseSet<std::pair<Operation *, int>> seen;
    while (!pending.empty()) {
      const auto [caller, isPerRank] = pending.pop_back_val();
      if (!seen.insert({caller, isPerRank}).second)
        continue;
      caller->walk([&](CallPerRankOp call) {
        pending.emplace_back(symbols.lookup<func::FuncOp>(call.getCallee()), true);
      });
      caller->walk([&](func::CallOp call) {
        auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
        if (!callee)
          return;
        if (failed(verifySameKind(call, callee, isPerRank)))
          return signalPassFailure();
        if (!isPerRank)
          keepPlacements(call, callee);
        pending.emplace_back(callee, isPerRank);
      });
    }
  }
};

} // namespace
} // namespace shardroute
