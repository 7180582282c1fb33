#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <mlir/IR/Builders.h>

using namespace mlir;

namespace shardroute {
namespace {

template <typename Op>
LogicalResult inferRoutedType(Op op, Types &types) {
  FailureOr<int64_t> rows = verifyRows(op, op.getAxis(), op.getRows());
  if (failed(rows) || failed(inferIndexOpType(op, types)) ||
      failed(verifyExtent(op, "the number of local rows",
                          op.getTable().getType().getDimSize(op.getDim()), *rows)))
    return failure();
  if (!op.getRequests())
    return success();
  const AxisInfo axis = *resolveAxis(op, op.getAxis());
  if (failed(verifyGroupTable(op, "requests", *op.getRequests(), axis, std::ssize(op.getRows()))))
    return failure();
  return verifyExtent(op, "the number of positions", countOf(op.getIndex()),
                      axis.entryOf(*op.getRequests()));
}

} // namespace

LogicalResult RoutedGatherOp::inferTypes(Types &types) { return inferRoutedType(*this, types); }

LogicalResult RoutedAddOp::inferTypes(Types &types) { return inferRoutedType(*this, types); }

LogicalResult RouteOp::inferTypes(Types &types) {
  if (failed(verifyTable(*this, "rows", getRows(), ShapedType::kDynamic)))
    return failure();
  types = SmallVector<RankedTensorType>{
      getRequests().getType().clone({std::ssize(getRows()), countOf(getIndex())}),
      getOwners().getType().clone(getIndex().getType().getShape()), faultsType(getContext())};
  return verifySlotsCanCount(*this, types[0], *llvm::max_element(getRows()), "rows on one owner");
}

LogicalResult LocateOp::inferTypes(Types &types) {
  if (failed(verifyRows(*this, getAxisAttr(), getRows())))
    return failure();
  types.push_back(getSlots().getType().clone(getIndex().getType().getShape()));
  types.push_back(faultsType(getContext()));
  return verifySlotsCanCount(*this, types[0], *llvm::max_element(getRows()), "rows on one owner");
}

LogicalResult CheckOp::inferTypes(Types &) {
  return verifyType(*this, "the operand", getFaults().getType(), faultsType(getContext()));
}

LogicalResult TakeOp::inferTypes(Types &types) {
  RankedTensorType table = getTable().getType();
  if (failed(verifyDim(*this, getDim(), table)))
    return failure();
  types.push_back(spliceDims(table, getDim(), 1, getSlots().getType().getShape()));
  return verifySlotsCanCount(*this, getSlots().getType(), table.getDimSize(getDim()), "rows");
}

LogicalResult LookupOp::inferTypes(Types &types) {
  RankedTensorType table = getTable().getType();
  if (failed(verifyDim(*this, getDim(), table)))
    return failure();
  types.push_back(spliceDims(table, getDim(), 1, getIndex().getType().getShape()));
  return success();
}

LogicalResult PickOp::inferTypes(Types &types) {
  RankedTensorType answers = getAnswers().getType();
  if (failed(verifyDim(*this, getDim(), answers)) ||
      failed(verifyDim(*this, getDim() + 1, answers)))
    return failure();
  types.push_back(spliceDims(answers, getDim(), 2, getOwners().getType().getShape()));
  return verifyExtent(*this, "the number of each owner's answers", answers.getDimSize(getDim() + 1),
                      countOf(getOwners()));
}

LogicalResult SpreadOp::inferTypes(Types &types) {
  RankedTensorType rows = getRows().getType();
  ArrayRef<int64_t> requests = getOwners().getType().getShape();
  if (getDim() < 0 || getDim() > rows.getRank() - std::ssize(requests))
    return emitOpError() << "names dimension " << getDim() << ", but " << rows << " has no "
                         << counted(requests.size(), "dimension") << " from there on";
  if (getBlocks() < 1 || getBlocks() > maxRanks)
    return emitOpError() << "has " << getBlocks() << " blocks, but needs from 1 to " << maxRanks;
  types.push_back(
      spliceDims(rows, getDim(), std::ssize(requests), {getBlocks(), countOf(getOwners())}));
  return verifyType(*this, "the tensor of rows", rows,
                    spliceDims(rows, getDim(), std::ssize(requests), requests));
}

LogicalResult SortOp::inferTypes(Types &types) {
  RankedTensorType slots = getSlots().getType();
  types.push_back(slots.clone({2, countOf(getSlots())}));
  return success(
      succeeded(verifyRows(*this, getAxisAttr(), getRows())) &&
      succeeded(verifySlotsCanCount(*this, slots, *llvm::max_element(getRows()), "rows")) &&
      succeeded(verifySlotsCanCount(*this, slots, countOf(getSlots()), "slots")));
}

LogicalResult AccumulateOp::inferTypes(Types &types) {
  RankedTensorType table = getTable().getType();
  types.push_back(table);
  if (failed(verifyDim(*this, getDim(), table)))
    return failure();
  if (failed(verifyOrderFits(*this, getOrder(), table.getDimSize(getDim()))))
    return failure();
  FailureOr<int64_t> count = verifyAddends(*this, table, getDim(), getAddends().getType());
  RankedTensorType order = getOrder().getType();
  return failed(count) ? failure()
                       : verifyType(*this, "the order", order, order.clone({2, *count}));
}

} // namespace shardroute
