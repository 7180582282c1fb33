#include "Support/Support.h"

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_RELAYROWSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Narrower rows cost less to store than to look for, and fewer bytes stay in the cache.
constexpr int64_t minRowBytes = 32, minAddendBytes = int64_t{1} << 20;

/// The op whose result is used only as the addends.
PeerTakeOp takeBefore(PeerAddOp add) {
  Value addends = add.getAddends();
  while (addends.hasOneUse() && addends.getDefiningOp<tensor::CastOp>())
    addends = addends.getDefiningOp()->getOperand(0);
  return addends.hasOneUse() ? addends.getDefiningOp<PeerTakeOp>() : nullptr;
}

bool fitTogether(PeerTakeOp take, PeerAddOp add) {
  return statedCombiner(add) == CombinerKind::Sum && take->getBlock() == add->getBlock() &&
         take.getAxis() == add.getAxis() && take.getDim() == add.getDim() &&
         take.getTable().getType().getRank() == add.getTable().getType().getRank() &&
         getElementTypeOrSelf(take.getSlots()) == getElementTypeOrSelf(add.getOrder());
}

/// A source that is also the destination must now be copied, so it must be the smaller.
bool pays(PeerTakeOp take, PeerAddOp add) {
  RankedTensorType source = take.getTable().getType();
  ArrayRef<int64_t> row = source.getShape().drop_front(take.getDim() + 1);
  if (ShapedType::isDynamicShape(row))
    return false;
  const int64_t rowBytes = product(row) * elementBytes(source),
                requests = *llvm::max_element(add.getRequests());
  return rowBytes >= minRowBytes && requests >= *llvm::max_element(take.getRows()) &&
         requests >= llvm::divideCeilSigned(minAddendBytes, rowBytes);
}

void relay(PeerAddOp add) {
  PeerTakeOp take = takeBefore(add);
  if (!take || !fitTogether(take, add) || !pays(take, add))
    return;
  OpBuilder builder(add);
  Value addends = add.getAddends();
  add.replaceAllUsesWith(PeerRelayOp::create(builder, add.getLoc(), add.getType(), add.getTable(),
                                             add.getOrder(), take.getTable(), take.getSlots(),
                                             add.getAxis(), add.getDim(), add.getRows(),
                                             take.getRows(), add.getRequests(), take.getWrap(),
                                             add.getWiden(), take.getStaged(), nullptr)
                             .getResult());
  add.erase();
  while (auto cast = addends.getDefiningOp<tensor::CastOp>()) {
    addends = cast.getSource();
    cast.erase();
  }
  take.erase();
}

LogicalResult relayRows(func::FuncOp function) {
  if (function->hasAttr(attr::rank))
    return function.emitError() << "@" << function.getName() << " must be one function for all "
                                << "ranks; run this before shard-specialize";
  function.walk(relay);
  return success();
}

struct RelayRowsPass : impl::RelayRowsPassBase<RelayRowsPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), relayRows)))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
