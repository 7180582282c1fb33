#include "Support.h"
#include "shardroute/Core/Errors.h"

#include <mlir/IR/Builders.h>

using namespace mlir;

namespace shardroute {
namespace {

constexpr int64_t dynamic = ShapedType::kDynamic;

Cut cutOf(int64_t dim, std::optional<ArrayRef<int64_t>> sizes) {
  return {dim, sizes.value_or(ArrayRef<int64_t>()).vec()};
}

template <typename Op>
Cut cutOf(Op op) {
  return cutOf(op.getDim(), op.getSizes());
}

LogicalResult verifyAgainstAxis(TransferOpInterface op, const Transfer &transfer,
                                const AxisInfo &axis) {
  const int64_t ranks = axis.size;
  for (const std::optional<Cut> &cut : {transfer.from, transfer.to})
    if (cut &&
        (failed(verifyDim(op, cut->dim, op.getInput().getType())) ||
         (!cut->sizes.empty() && failed(verifyGroupTable(op, "sizes", cut->sizes, axis, ranks)))))
      return failure();
  int64_t limit = ranks == dynamic ? maxRanks : ranks;
  for (std::optional<int64_t> root : {transfer.sourceRoot, transfer.targetRoot})
    if (root && (*root < 0 || *root >= limit))
      return op->emitOpError() << "has root " << *root
                               << ", but the axis has coordinates from 0 to " << limit - 1;
  return success();
}

/// Grows `shape` from this rank's block to the whole.
LogicalResult join(Operation *op, const AxisInfo &axis, Cut &cut, Shape &shape) {
  int64_t &extent = shape[cut.dim];
  if (cut.sizes.empty() && axis.size > 0 && extent != dynamic) {
    cut.sizes.assign(axis.size, extent);
    if (failed(verifyTable(op, "sizes", cut.sizes, axis.size)))
      return failure();
  }
  if (failed(verifyExtent(op, "the input's extent along dimension " + Twine(cut.dim), extent,
                          axis.entryOf(cut.sizes))))
    return failure();
  extent = cut.sizes.empty() ? dynamic : axis.totalOf(cut.sizes);
  return success();
}

/// Completes the cut and the whole extent from one another.
LogicalResult split(Operation *op, const AxisInfo &axis, Cut &cut, Shape &shape) {
  int64_t &extent = shape[cut.dim];
  if (cut.sizes.empty() && axis.size > 0 && extent != dynamic)
    cut.sizes = defaultSizes(extent, axis.size);
  const int64_t sum = cut.sizes.empty() ? dynamic : axis.totalOf(cut.sizes);
  if (sum == dynamic)
    return success();
  if (extent != dynamic && extent != sum)
    return op->emitOpError() << "sizes " << listToString(cut.sizes) << " add up to " << sum
                             << ", but dimension " << cut.dim << " has extent " << extent;
  extent = sum;
  return success();
}

/// The cut along the same dimension that leaves all of `other` on the root.
Cut allOnRoot(const Cut &other, int64_t root, const AxisInfo &axis) {
  Cut cut{other.dim, {}};
  if (!other.sizes.empty() && axis.size > 0 && !axis.listsGroups(other.sizes)) {
    cut.sizes.assign(axis.size, 0);
    cut.sizes[root] = total(other.sizes);
  }
  return cut;
}

} // namespace

FailureOr<ResolvedTransfer> resolveTransfer(TransferOpInterface op) {
  ResolvedTransfer transfer{op.getTransfer(), op.getInput().getType().getShape().vec(), {}};
  FailureOr<AxisInfo> axis = resolveAxis(op, op.getAxis());
  if (failed(axis) || failed(verifyAgainstAxis(op, transfer, *axis)))
    return failure();

  Shape &whole = transfer.wholeShape;
  if (transfer.from && failed(join(op, *axis, *transfer.from, whole)))
    return failure();
  if (transfer.to) {
    bool inputIsUnread = transfer.sourceRoot && axis->coordinate != transfer.sourceRoot;
    if (inputIsUnread && !transfer.to->sizes.empty())
      whole[transfer.to->dim] = dynamic;
    if (failed(split(op, *axis, *transfer.to, whole)))
      return failure();
  }
  if (transfer.sourceRoot && transfer.to)
    transfer.from = allOnRoot(*transfer.to, *transfer.sourceRoot, *axis);
  if (transfer.targetRoot)
    transfer.to = allOnRoot(*transfer.from, *transfer.targetRoot, *axis);

  transfer.resultShape = whole;
  if (transfer.to)
    transfer.resultShape[transfer.to->dim] = axis->entryOf(transfer.to->sizes);
  return transfer;
}

LogicalResult inferTransferType(TransferOpInterface op, Types &types) {
  FailureOr<ResolvedTransfer> transfer = resolveTransfer(op);
  if (succeeded(transfer))
    types.push_back(op.getInput().getType().clone(transfer->resultShape));
  return transfer;
}

OpFoldResult foldTransfer(TransferOpInterface op) {
  // Only once the shape is static have the sizes been checked against it.
  RankedTensorType type = op.getInput().getType();
  if (!type.hasStaticShape() || type != op->getResult(0).getType())
    return {};
  FailureOr<AxisInfo> axis = resolveAxis(op, op.getAxis());
  return succeeded(axis) && axis->size == 1 ? op.getInput() : OpFoldResult();
}

Transfer AllToAllOp::getTransfer() {
  return {.from = cutOf(getFromDim(), getFromSizes()), .to = cutOf(getToDim(), getToSizes())};
}

Transfer AllGatherOp::getTransfer() { return {.from = cutOf(*this)}; }

Transfer AllReduceOp::getTransfer() {
  return {.reduction = static_cast<Reduction>(getReduction())};
}

Transfer ReduceScatterOp::getTransfer() {
  return {.to = cutOf(*this), .reduction = static_cast<Reduction>(getReduction())};
}

Transfer BroadcastOp::getTransfer() { return {.sourceRoot = getRoot()}; }

Transfer ScatterOp::getTransfer() { return {.to = cutOf(*this), .sourceRoot = getRoot()}; }

Transfer GatherOp::getTransfer() { return {.from = cutOf(*this), .targetRoot = getRoot()}; }

Transfer SliceOp::getTransfer() { return {.to = cutOf(*this)}; }

LogicalResult ByRankOp::verify() {
  FailureOr<AxisInfo> axis = resolveAxis(*this, getAxis());
  if (failed(axis))
    return failure();
  return verifyExtent(*this, "the number of entries", std::ssize(getValues()), axis->size);
}

OpFoldResult ByRankOp::fold(FoldAdaptor) {
  FailureOr<AxisInfo> axis = resolveAxis(*this, getAxis());
  if (failed(axis) || axis->size == dynamic || axis->entryOf(getValues()) == dynamic)
    return {};
  return Builder(getContext()).getIndexAttr(axis->entryOf(getValues()));
}

} // namespace shardroute
