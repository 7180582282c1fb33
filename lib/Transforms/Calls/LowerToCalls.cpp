#include "Calls/CallSelection.h"

#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_LOWERTOCALLSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Makes the preparer set aside what a planned exchange needs, before that first runs.
void reserve(Operation *op, const Call &call) {
  Value places = originOf(op->getOperand(1));
  Block *preparer = places.getParentBlock();
  Operation *user = preparer->findAncestorOpInBlock(*op);
  ImplicitLocOpBuilder builder(op->getLoc(), user ? user : preparer->getTerminator());
  call.reserver->call(builder, places);
}

/// Erases what was only computed for `value`, which would otherwise take workspace.
void eraseIfUnused(Value value) {
  llvm::SetVector<Operation *> pending;
  auto note = [&](Value operand) {
    // The dialect's ops are still to be replaced.
    if (Operation *op = operand.getDefiningOp();
        op && !isa_and_nonnull<ShardDialect>(op->getDialect()))
      pending.insert(op);
  };
  for (note(value); !pending.empty();) {
    Operation *op = pending.pop_back_val();
    if (!isOpTriviallyDead(op) || (op->getNumRegions() > 0 && !isa<linalg::LinalgOp>(op)))
      continue;
    llvm::for_each(op->getOperands(), note);
    op->erase();
  }
}

void replaceWithCall(Operation *op, const Call &call) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  SmallVector<Value> buffers = (call.fusedProducer ? call.fusedProducer : op)->getOperands();
  if (!call.operands.empty())
    buffers = llvm::map_to_vector(call.operands, [&](unsigned n) { return op->getOperand(n); });
  const bool inPlace = llvm::is_contained(signatureOf(call.function.callee).writes, 0);
  auto addOutput = [&](Type type) {
    buffers.push_back(tensor::EmptyOp::create(builder, type, ValueRange()));
  };
  Operation *fill = inPlace && freshBitsOf(buffers[0]) ? buffers[0].getDefiningOp() : nullptr;
  if (fill)
    buffers[0] = tensor::EmptyOp::create(builder, buffers[0].getType(), ValueRange());
  // An argument costs nothing, and keeping it lets the root share its code.
  Value unread = call.ignoresInput && buffers[0].getDefiningOp() ? buffers[0] : Value();
  if (unread)
    buffers[0] = tensor::EmptyOp::create(builder, Shape{0}, builder.getI8Type());
  if (!inPlace)
    llvm::for_each(op->getResultTypes(), addOutput);
  if (call.scratchBytes)
    addOutput(RankedTensorType::get({*call.scratchBytes}, builder.getI8Type()));
  CallOp replacement = call.function.call(builder, buffers, call.group);
  op->replaceAllUsesWith(replacement.getUpdated().take_front(op->getNumResults()));
  op->erase();
  if (call.fusedProducer)
    call.fusedProducer->erase();
  if (fill && fill->use_empty())
    fill->erase();
  if (unread)
    eraseIfUnused(unread);
}

bool isPreparer(func::FuncOp function) {
  return llvm::any_of(function->getParentOfType<ModuleOp>().getOps<func::FuncOp>(),
                      [&](func::FuncOp other) { return preparerOf(other) == function; });
}

/// No call's scratch memory is more than a few copies of one of its tensors for each rank. With
/// this bound, the formulas for those sizes cannot overflow.
LogicalResult verifyCopiesForAllRanks(Operation *op, func::FuncOp function) {
  MeshOp mesh = perRankMesh(function) ? lookupMesh(op, perRankMesh(function)) : nullptr;
  const int64_t ranks = mesh ? std::max<int64_t>(productOrDynamic(mesh.getSizes()), 1) : 1;
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())}) {
    for (Type type : types) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      if (tensor && tensor.getNumElements() > maxElements / ranks)
        return op->emitOpError() << "has a local tensor of " << tensor.getNumElements()
                                 << " elements, but the limit on " << ranks << " ranks is "
                                 << maxElements / ranks;
    }
  }
  return success();
}

LogicalResult verifyScratch(Operation *op, const Call &call, const CallTarget &target) {
  const int64_t bytes =
      std::max(call.scratchBytes.value_or(0), target.plannedBytes + target.plannedScratchBytes);
  if (bytes <= maxElements)
    return success();
  return op->emitOpError() << "needs " << bytes << " bytes of scratch memory, but the limit is "
                           << maxElements;
}

LogicalResult verifyLowerable(Operation *op, DLDeviceType device) {
  auto function = op->getParentOfType<func::FuncOp>();
  if (!function->hasAttr(attr::rank))
    return op->emitOpError("is in a function for all ranks; run shard-specialize first");
  if (isa<PlanOp>(op) && (op->getParentOp() != function || !isPreparer(function)))
    return op->emitOpError("would allocate and wait in a call; run shard-hoist-invariants first");
  if (op->hasTrait<trait::ReadsPeers>() && device != kDLCPU)
    return op->emitOpError(
        "reads other ranks' tensors, which ranks on CUDA cannot; lower the index "
        "ops with backend=cuda");
  const bool staysOnOneNode =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case<NodeTakeOp, NodeAddOp>(
              [](auto typed) { return std::cmp_equal(typed.getPerNode(), typed.getRows().size()); })
          .Default(op->hasAttr(attr::perNode));
  if ((isa<LookupOp>(op) || staysOnOneNode) && device != kDLCUDA)
    return op->emitOpError("is for GPUs; lower the index ops with the backend that will run them");
  return verifyCopiesForAllRanks(op, function);
}

struct LowerToCallsPass : impl::LowerToCallsPassBase<LowerToCallsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (device != "cpu" && device != "cuda") {
      emitError(UnknownLoc::get(&getContext()))
          << "unknown device '" << device.getValue() << "'; choose cpu or cuda";
      return signalPassFailure();
    }
    CallTarget target{device == "cuda" ? kDLCUDA : kDLCPU};
    // An op's call depends on the ops that made its route, so none is replaced until all are known.
    SmallVector<std::pair<Operation *, Call>, 0> selected;
    SmallVector<Operation *> ops;
    auto collect = [&](Operation *op) -> WalkResult {
      if (!isa_and_nonnull<ShardDialect>(op->getDialect()) || isa<CallOp>(op))
        return WalkResult::advance();
      ops.push_back(op);
      noteGrain(op, target);
      return verifyLowerable(op, target.device);
    };
    if (failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return failure(failed(requireStaticTypes(function, "shard-specialize")) ||
                         function.walk(collect).wasInterrupted());
        })))
      return signalPassFailure();
    for (Operation *op : llvm::make_filter_range(ops, std::not_fn(fusesIntoExchange))) {
      std::optional<Call> call = selectRouteCall(op, target);
      if (!call)
        call = selectBagCall(op, target);
      if (!call)
        call = selectKernelCall(op, target);
      if (!call) {
        op->emitOpError("is not a kernel or a collective; run shard-lower-index-ops first");
        return signalPassFailure();
      }
      if (failed(verifyScratch(op, *call, target)))
        return signalPassFailure();
      call->group = target.groupOf(op);
      selected.emplace_back(op, std::move(*call));
    }

    for (auto &[op, call] : selected)
      if (call.reserver)
        reserve(op, call);
    for (auto &[op, call] : selected)
      replaceWithCall(op, call);
    for (auto [name, list] : {std::pair(attr::groups, target.groups.getArrayRef()),
                              std::pair(attr::reshards, target.reshards.getArrayRef())})
      if (!list.empty())
        getOperation()->setAttr(name, ArrayAttr::get(&getContext(), list));
    for (auto [name, bytes] : {std::pair(attr::windowBytes, target.windowBytes),
                               std::pair(attr::clearedBytes, target.clearedBytes)})
      if (bytes > 0)
        getOperation()->setAttr(name, Builder(&getContext()).getI64IntegerAttr(bytes));
    if (!target.plans.empty())
      getOperation()->setAttr(
          attr::plannedBytes,
          Builder(&getContext())
              .getI64IntegerAttr(target.plannedBytes + target.plannedScratchBytes));
    getOperation()->setAttr(
        attr::sites,
        Builder(&getContext()).getStrArrayAttr(llvm::to_vector_of<StringRef>(target.sites)));
  }
};

} // namespace
} // namespace shardroute
