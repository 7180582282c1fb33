#include "Redistribution.h"

using namespace mlir;

namespace shardroute {

RankedTensorType localType(RankedTensorType whole, const Placement &placement) {
  if (!placement.isShard())
    return whole;
  Shape shape = whole.getShape().vec();
  shape[placement.dim] = commonExtent(placement.sizes);
  return whole.clone(shape);
}

Value Redistributor::move(Value local, const Placement &from, const Placement &to) {
  if (from == to)
    return local;
  if (to.isPartial())
    return toTerms(move(local, from, {}), to.reduction);

  auto sizes = [&](const Placement &cut) { return builder.getDenseI64ArrayAttr(cut.sizes); };
  auto reduction = static_cast<ReductionKind>(from.reduction);
  IntegerAttr unnumbered;
  if (from.isReplicate())
    return build<SliceOp>(builder, local, axis, to.dim, sizes(to));
  if (from.isPartial() && to.isShard())
    return build<ReduceScatterOp>(builder, local, axis, reduction, to.dim, sizes(to), unnumbered);
  if (from.isPartial())
    return build<AllReduceOp>(builder, local, axis, reduction, unnumbered);
  if (to.isShard())
    return build<AllToAllOp>(builder, local, axis, from.dim, sizes(from), to.dim, sizes(to),
                             unnumbered);
  return build<AllGatherOp>(builder, local, axis, from.dim, sizes(from), unnumbered);
}

Value Redistributor::toTerms(Value replicated, Reduction reduction) {
  if (reduction != Reduction::Sum)
    return replicated;
  // The first rank keeps the value. The others hold -0.0, the one zero that changes no sum.
  auto type = cast<RankedTensorType>(replicated.getType());
  Type element = type.getElementType();
  Value neutral = arith::ConstantOp::create(builder, isa<FloatType>(element)
                                                         ? builder.getFloatAttr(element, -0.0)
                                                         : builder.getZeroAttr(element));
  Value coordinate = ByRankOp::create(builder, axis, llvm::to_vector(llvm::seq(ranks)));
  Value isFirst = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, coordinate,
                                        arith::ConstantIndexOp::create(builder, 0));
  return arith::SelectOp::create(builder, isFirst, replicated, fill(type, {}, neutral));
}

Value Redistributor::fill(RankedTensorType whole, const Placement &placement, Value scalar) {
  if (placement.isPartial())
    return toTerms(fill(whole, {}, scalar), placement.reduction);
  RankedTensorType type = localType(whole, placement);
  SmallVector<Value, 1> extents;
  if (!type.hasStaticShape())
    extents.push_back(ByRankOp::create(builder, axis, placement.sizes));
  Value empty = tensor::EmptyOp::create(builder, type, extents);
  return scalar ? linalg::FillOp::create(builder, scalar, empty).getResult(0) : empty;
}

int64_t Redistributor::bytesReceived(RankedTensorType whole, const Placement &from,
                                     const Placement &to) const {
  Layout before = *Layout::create({ranks}, whole.getShape().vec(), {{from}});
  Layout after = *Layout::create({ranks}, whole.getShape().vec(), {{to}});
  int64_t most = 0;
  for (int64_t rank : llvm::seq(ranks)) {
    Box had = before.box(rank), gets = after.box(rank);
    int64_t elements = product(gets.shape) - product(intersect(had, gets).shape);
    if (from.isPartial() && from != to) {
      // A rank gets all terms of its block, and in an all-reduce the other blocks' totals.
      int64_t all = whole.getNumElements();
      int64_t block = to.isShard() ? product(gets.shape) : llvm::divideCeilSigned(all, ranks);
      elements = block * (ranks - 1) + (to.isShard() ? 0 : all - block);
    }
    most = std::max(most, elements);
  }
  return most * elementBytes(whole);
}

} // namespace shardroute
