#include "Routing/Bags.h"
#include "shardroute/Dialect/Routes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringExtras.h>

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Iterators.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_LOWERINDEXOPSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// The integers that follow from the places of bags' maxima, which gradients have found.
DenseSet<Value> winnersOfMaxima(func::FuncOp function) {
  DenseSet<Value> found;
  function.walk([&](Operation *op) {
    if (isa<ProbeOwnOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value operand) { return found.contains(operand); }))
      for (Value result : op->getResults())
        if (getElementTypeOrSelf(result).isInteger())
          found.insert(result);
  });
  return found;
}

/// With a replicated index, each owner adds what falls to it, so every position counts once.
bool needsExchange(const Access &access) {
  const bool anyAsks = llvm::any_of(access.positions(), [](int64_t count) { return count != 0; });
  return access.ranks() > 1 && anyAsks && !(access.updates && access.requests.empty());
}

/// Equal for ops that can share a route.
auto routeKeyOf(const Access &access) {
  Builder builder(access.index.getContext());
  return std::tuple<Value, Attribute, Attribute, Attribute, Attribute, int>(
      access.index, access.axis, builder.getDenseI64ArrayAttr(access.rows),
      builder.getDenseI64ArrayAttr(access.requests), access.ignore, access.isHashed);
}

/// The ops whose results nothing needs. When in doubt, an op is among them.
DenseSet<Operation *> findDead(func::FuncOp function) {
  DenseSet<Operation *> dead;
  auto isLive = [&](const auto &self, OpOperand &use) -> bool {
    Operation *user = use.getOwner();
    // What a loop or a branch carries is dropped with its result.
    Value carried;
    if (auto loop = dyn_cast<scf::ForOp>(user))
      carried = loop.getTiedLoopResult(&use);
    else if (isa<scf::YieldOp>(user) && isa<scf::ForOp, scf::IfOp>(user->getParentOp()))
      carried = user->getParentOp()->getResult(use.getOperandNumber());
    if (!carried)
      return !dead.contains(user);
    return llvm::any_of(carried.getUses(), [&](OpOperand &later) { return self(self, later); });
  };
  function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if ((isa<IndexOpInterface>(op) || wouldOpBeTriviallyDead(op)) &&
        llvm::none_of(op->getUses(), [&](OpOperand &use) { return isLive(isLive, use); }))
      dead.insert(op);
  });
  return dead;
}

struct LowerIndexOpsPass : impl::LowerIndexOpsPassBase<LowerIndexOpsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Setting> setting = readOptions();
    if (failed(setting) || failed(lowerBags(*setting)) ||
        failed(forEachFunction(getOperation(), [&](func::FuncOp function) {
          return lowerFunction(function, *setting);
        })))
      signalPassFailure();
  }

  LogicalResult lowerBags(const Setting &setting) {
    bool madeIndexOps = false;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (perRankMesh(function))
        madeIndexOps |= lowerBagOps(function, setting, wishes, explain);
    // Their indices must be one value where they are equal, and outside of loops where they can be.
    OpPassManager sharing(ModuleOp::getOperationName());
    sharing.addPass(createShareRoutesPass());
    return madeIndexOps ? runPipeline(sharing, getOperation()) : success();
  }

  template <typename Entry>
  const Entry *lookUp(StringRef what, StringRef name, ArrayRef<const Entry *> entries,
                      StringRef also) {
    auto names =
        llvm::map_range(entries, [](const Entry *entry) { return StringRef(entry->name); });
    if (auto found = llvm::find(names, name); found != names.end())
      return entries[found - names.begin()];
    emitError(UnknownLoc::get(&getContext()))
        << "unknown " << what << " '" << name << "'; choose from " << also
        << llvm::join(names, ", ");
    return nullptr;
  }

  FailureOr<Setting> readOptions() {
    wishes = {.workspaceLimit = workspaceLimit};
    if (strategy != "auto")
      wishes.forced = lookUp("strategy", strategy, strategies(), "auto, ");
    if (!fallback.empty())
      wishes.fallback = lookUp("fallback", fallback, strategies(), "");
    const SmallVector<const CostModel *> known(llvm::make_pointer_range(costModels()));
    const CostModel *target = lookUp("backend", backend, ArrayRef(known), "");
    FailureOr<bool> widenF32 = parseAccumulator(getOperation(), accumulator);
    if ((!wishes.forced && strategy != "auto") || (!wishes.fallback && !fallback.empty()) ||
        !target || failed(widenF32))
      return failure();
    if (workspaceLimit < -1)
      return emitError(UnknownLoc::get(&getContext()))
             << "the workspace limit is " << workspaceLimit.getValue()
             << ", but must be a number of bytes, or -1 for none";
    if (!std::isfinite(capacityFactor) || capacityFactor < 0)
      return emitError(UnknownLoc::get(&getContext()))
             << "the capacity factor is " << capacityFactor.getValue()
             << ", but must be a positive number";
    if (ranksPerNode < 0)
      return emitError(UnknownLoc::get(&getContext()))
             << "got " << ranksPerNode.getValue() << " ranks per node, but needs at least 1";
    return Setting{target, *widenF32, capacityFactor,
                   ranksPerNode ? ranksPerNode : defaultRanksPerNode(target->device)};
  }

  LogicalResult lowerFunction(func::FuncOp function, const Setting &setting) {
    if (failed(requirePerRank(function)))
      return failure();
    function.walk([&](JaggedAllToAllOp op) {
      if (const int64_t perNode =
              setting.backend->hasWindows ? setting.membersPerNode(op, op.getAxis()) : 1;
          perNode > 1)
        op->setAttr(attr::perNode, Builder(op).getI64IntegerAttr(perNode));
    });

    // All choices come first, since lowering an op replaces what may be another's index.
    Invariance invariance(function);
    if (wishes.forced ? wishes.forced != &directStrategy
                      : !setting.backend->hasWindows && setting.ranksPerNode == runtime::oneNode)
      invariance.countNested(function);
    dead = findDead(function);
    SmallVector<IndexOpInterface> ops;
    SmallVector<Access, 0> accesses;
    llvm::MapVector<decltype(routeKeyOf(accesses[0])), SmallVector<Access, 0>> groups;
    function.walk([&](IndexOpInterface op) {
      if (!op.isPlain())
        return;
      Access access(op, setting);
      if (access.rows.front() == ShapedType::kDynamic)
        return;
      // Once the preparer has been made, nothing more is hoisted.
      if (!function->hasAttr(attr::prepare)) {
        access.invariantIndex = invariance.values.contains(access.index);
        access.invariantSource =
            invariance.values.contains(access.updates ? access.updates : access.table);
      }
      ops.push_back(op);
      accesses.push_back(access);
      if (needsExchange(access))
        groups[routeKeyOf(access)].push_back(access);
    });
    SmallVector<Choice, 0> choices;
    const DenseSet<Value> winners = winnersOfMaxima(function);
    for (auto &[key, group] : groups) {
      Wishes own = wishes;
      // They change with the table, whatever the user has marked invariant.
      if (own.forced == &plannedStrategy && winners.contains(group.front().index))
        own.forced = nullptr;
      choices.emplace_back(group, own);
    }
    SmallVector<const Choice *> chosen;
    for (const Access &access : accesses)
      chosen.push_back(needsExchange(access)
                           ? &choices[groups.find(routeKeyOf(access)) - groups.begin()]
                           : nullptr);

    for (auto [op, access, choice] : llvm::zip_equal(ops, accesses, chosen))
      if (failed(lower(op, access, choice)))
        return failure();
    return success();
  }

  LogicalResult lower(IndexOpInterface op, Access &access, const Choice *choice) const {
    access.table = op.getTable();
    access.index = op.getIndex();
    access.updates = op.getUpdates();
    StringRef what = access.sums ? "add" : access.updates ? "write" : "gather";
    if (choice && choice->obstacle())
      return emitError(op.getLoc())
             << "the strategy " << choice->strategy().name << " does not apply to this " << what
             << ": " << choice->obstacle();
    if (explain)
      emitRemark(op.getLoc()) << what << " "
                              << (choice ? choice->explain()
                                         : "needs no exchange: each rank uses its own rows");

    ImplicitLocOpBuilder builder(op.getLoc(), op);
    // A node's op checks positions within its exchange, which will be dropped.
    if (choice && &choice->strategy() == &directStrategy && !readsInPlace(access) &&
        dead.contains(op))
      emitWholeSlots(builder, access);
    auto *emit = !choice          ? emitLocal
                 : access.updates ? choice->strategy().emitWrite
                                  : choice->strategy().emitRead;
    Value result = emit(builder, access);
    if (access.combiner)
      stateCombiner(result.getDefiningOp(), *access.combiner);
    replaceWithValue(op, result);
    return success();
  }

  Wishes wishes;
  DenseSet<Operation *> dead;
};

} // namespace
} // namespace shardroute
