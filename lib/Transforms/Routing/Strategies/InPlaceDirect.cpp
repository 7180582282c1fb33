// `direct` on the CPUs of one node: ranks read rows in place, between two barriers.
//
// Askers read in a gather, and owners in an add. So no rank ever writes to another's memory, and
// sums keep a fixed order without locks.

#include "Routing/Strategies/Strategy.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

const char *obstacle(const Access &access) {
  if (access.setting.backend->sharing == runtime::Sharing::None)
    return "these ranks cannot map each other's memory, as threads and ranks on one node can";
  return nullptr;
}

/// Whether `rows` may be a constant, or a view of one, which lie in the code.
bool mayLieInCode(Value rows) {
  auto function = rows.getParentRegion()->getParentOfType<func::FuncOp>();
  auto stop = [&](arith::ConstantOp constant) {
    return isStoredInCode(constant) && getElementTypeOrSelf(constant) == getElementTypeOrSelf(rows)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return !llvm::is_contained(function.getArguments(), rows) && function.walk(stop).wasInterrupted();
}

Value emitRead(ImplicitLocOpBuilder &builder, const Access &access) {
  return build<PeerTakeOp>(builder, access.table, emitWholeSlots(builder, access), access.axis,
                           access.dim, access.rows, access.wrap, isStaged(access), nullptr);
}

Value emitWrite(ImplicitLocOpBuilder &builder, const Access &access) {
  Value order = build<SortOp>(builder, emitWholeSlots(builder, access), nullptr,
                              Shape{total(access.rows)}, access.wrap);
  return build<PeerAddOp>(builder, access.table, order, access.updates, access.axis, access.dim,
                          access.rows, access.requests, access.widenF32(), isStaged(access),
                          nullptr);
}

Cost opCost(const Access &access) {
  const Load load(access);
  const double stagedRows = !isStaged(access) ? 0 : access.updates ? load.positions : load.ownRows;
  Cost cost{.collectives = 1,
            .bytesRead = load.positions * load.peers / load.ranks * load.rowBytes,
            .bytesCopied = (load.positions / load.ranks + stagedRows) * load.rowBytes,
            .workspace = stagedRows * load.rowBytes};
  if (access.updates) {
    cost.steps = access.invariantIndex ? 0 : 2 * load.positions;
    cost.workspace += 4 * load.positions * load.slotBytes;
  }
  return cost;
}

} // namespace

bool isStaged(const Access &access) {
  const CostModel &backend = *access.setting.backend;
  if (backend.sharing == runtime::Sharing::Everything)
    return false;
  // Invariants are in the plan's own memory.
  const bool inCallersMemory = !access.invariantSource && !backend.sharesTensors;
  return inCallersMemory || mayLieInCode(access.updates ? access.updates : access.table);
}

constinit const Strategy inPlaceDirect = {"direct", obstacle, wholeSlotsCost,
                                          opCost,   emitRead, emitWrite};

} // namespace shardroute
