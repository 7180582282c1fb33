// The calls for the kernels of pooled lookups.

#include "Calls/CallSelection.h"

#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace shardroute {
namespace {

using namespace runtime;

Value lengthsOrOffsets(BagsOpInterface op) {
  return op.getLengths() ? op.getLengths() : op.getOffsets();
}

BagsParams bagsParams(BagsOpInterface op, int64_t extent) {
  const RankedTensorType index = op.getIndex().getType();
  const IntegerAttr ignore = op.getIgnoreAttr();
  Value bounds = lengthsOrOffsets(op);
  return {.count = op.getBagCount(),
          .entries = index.getNumElements(),
          .rowEntries = index.getShape().back(),
          .bounds = op.getOffsets()   ? BagsParams::Bounds::Offsets
                    : op.getLengths() ? BagsParams::Bounds::Lengths
                                      : BagsParams::Bounds::Rows,
          .indexBytes = elementBytes(index),
          .boundsBytes = bounds ? elementBytes(bounds.getType()) : 0,
          .extent = extent,
          .hasIgnore = ignore != nullptr,
          .ignore = ignore ? ignore.getInt() : 0,
          .indexRows = op.isFlat() ? 1 : index.getDimSize(0)};
}

template <typename Op>
PoolParams poolParams(Op op, bool widenF32) {
  const RankedTensorType table = op.getTable().getType();
  return {.bags = bagsParams(op, total(op.getRows())),
          .pooling = op.getPooling() == PoolingKind::Sum    ? Pooling::Sum
                     : op.getPooling() == PoolingKind::Mean ? Pooling::Mean
                                                            : Pooling::Max,
          .weighted = op.getWeights() != nullptr,
          .rows = resolveAxis(op, op.getAxisAttr())->entryOf(op.getRows()),
          .width = table.getShape().back(),
          .type = *toElementType(table.getElementType()),
          .widenF32 = widenF32};
}

Call callFor(CheckBagsOp op, CallTarget &target) {
  return {calls::CheckBags::with({bagsParams(op, op.getExtent()), target.addSite(op)}),
          sizeof(int64_t)};
}

Call callFor(BagEntriesOp op, CallTarget &) {
  return {calls::BagEntries::with(
      {bagsParams(op, op.getExtent()), elementBytes(op.getPositions().getType())})};
}

Call callFor(BagNumbersOp op, CallTarget &) {
  return {calls::BagEntries::with({bagsParams(op, op.getExtent()),
                                   elementBytes(op.getPositions().getType()), /*givesBags=*/true})};
}

Call callFor(CheckOffsetsOp op, CallTarget &target) {
  const RankedTensorType offsets = op.getOffsets().getType();
  const BagsParams bags{.count = offsets.getDimSize(0) - 1,
                        .rowEntries = op.getEntries(),
                        .bounds = BagsParams::Bounds::Offsets,
                        .indexBytes = elementBytes(offsets),
                        .boundsBytes = elementBytes(offsets)};
  Call call{calls::CheckBags::with({bags, target.addSite(op)}), sizeof(int64_t)};
  call.operands = {0, 0};
  return call;
}

Call callFor(ProbeOwnOp op, CallTarget &) {
  PoolCall call{poolParams(op, /*widenF32=*/true), std::ssize(op.getRows())};
  call.params.gathered = op.getGathered();
  return {calls::Probe::with(call, tablesOf(op.getRows().vec()))};
}

Call callFor(PoolOp op, CallTarget &target) {
  PoolCall call{poolParams(op, op.getWiden()), std::ssize(op.getRows())};
  call.params.subtotals = op.getSubtotals();
  call.params.gathered = op.getGathered();
  if (const int64_t bytes = scratchBytes(target.device, call.params); bytes > 0)
    return {calls::PoolLong::with(call, tablesOf(op.getRows().vec())), bytes};
  return {calls::Pool::with(call, tablesOf(op.getRows().vec()))};
}

Call callFor(UnpoolOp op, CallTarget &target) {
  const std::optional<int64_t> freshBits = freshBitsOf(op.getTable());
  const UnpoolParams params{poolParams(op, op.getWiden()), freshBits.has_value(),
                            freshBits.value_or(0)};
  return {calls::Unpool::with({params, std::ssize(op.getRows())}, tablesOf(op.getRows().vec())),
          scratchBytes(target.device, params)};
}

Call callFor(PeerPoolOp op, CallTarget &) {
  PeerPoolParams params{poolParams(op, op.getWiden()),
                        op.getStaged() ? byteSize(op.getTable().getType()) : 0};
  params.pool.rows = total(op.getRows());
  return {calls::PeerPool::with(params, tablesOf(op.getRows().vec())),
          peerScratchBytes(std::ssize(op.getRows()), params.stagingBytes)};
}

/// The index, which is only read, stands in for the bounds and the weights that an op lacks.
SmallVector<unsigned> operandsOfCall(BagsOpInterface op) {
  auto pooling = dyn_cast<PoolingOpInterface>(*op);
  const unsigned index = pooling ? 1 : 0;
  SmallVector<unsigned> numbers = llvm::to_vector(llvm::seq(op->getNumOperands()));
  const bool takesWeights = pooling && !pooling.getProbes();
  if (takesWeights && !pooling.getWeights())
    numbers.push_back(index);
  if (!lengthsOrOffsets(op))
    numbers.insert(takesWeights ? numbers.end() - 1 : numbers.end(), index);
  return numbers;
}

} // namespace

std::optional<Call> selectBagCall(Operation *op, CallTarget &target) {
  return llvm::TypeSwitch<Operation *, std::optional<Call>>(op)
      .Case([&](CheckOffsetsOp typed) { return callFor(typed, target); })
      .Case<CheckBagsOp, BagEntriesOp, BagNumbersOp, PoolOp, UnpoolOp, ProbeOwnOp, PeerPoolOp>(
          [&](auto typed) {
            Call call = callFor(typed, target);
            call.operands = operandsOfCall(typed);
            return call;
          })
      .Default(std::nullopt);
}

} // namespace shardroute
