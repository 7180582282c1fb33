// The adjoints of pooled lookups. Those of a sum and a mean are each other. Those of weights and of
// a maximum probe each entry's row.

#include "Gradients/Pullback.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

Term probe(ImplicitLocOpBuilder &builder, PoolingOpInterface op, Value table, Value probes) {
  return {builder, withInferredTypes(BagProbeOp::create(
                       builder, probes.getType(), op.getPooling(), table, op.getIndex(), probes,
                       op.getLengths(), op.getOffsets(), op.getIgnoreAttr()))};
}

/// A weight stands between a row of `table` and one of `bags`, so its slope is their product.
void pullBackWeights(PoolingOpInterface op, Value table, Value bags, Pullback &pullback) {
  if (op.getWeights() && pullback.wants(op.getWeights()))
    pullback.add(
        op.getWeights(),
        probe(pullback.builder, op, table, bags).as(op.getTable().getType().getElementType()));
}

/// The ids at `places` [bag, column], each of which counts along its bag's row of the index.
Value idsAt(ImplicitLocOpBuilder &builder, BagsOpInterface op, Value places, IntegerAttr none) {
  if (op.isFlat())
    return build<GetItemOp>(builder, op.getIndex(), places, ValueRange(), 0, none);
  const Shape shape = {op.getIndex().getType().getDimSize(0), op.getBagsPerRow(),
                       cast<ShapedType>(places.getType()).getDimSize(1)};
  auto regroup = [&](Value tensor, ArrayRef<ReassociationIndices> from,
                     ArrayRef<ReassociationIndices> to) -> Value {
    if (op.getBagsPerRow() == 1)
      return tensor;
    Value apart = tensor::ExpandShapeOp::create(
        builder, cast<ShapedType>(tensor.getType()).clone(shape), tensor, from);
    return tensor::CollapseShapeOp::create(builder, apart, to);
  };
  const SmallVector<ReassociationIndices> byBag = {{0, 1}, {2}}, byRow = {{0}, {1, 2}};
  return regroup(build<TakeAlongOp>(builder, op.getIndex(), regroup(places, byBag, byRow), 1,
                                    /*wrap=*/false, none),
                 byRow, byBag);
}

/// Of the entries that tie, or are NaN, the first takes all.
void pullBackMax(EmbeddingBagOp op, Pullback &pullback) {
  if (op.getType().getNumElements() == 0)
    return;
  ImplicitLocOpBuilder &builder = pullback.builder;
  const int64_t none = op.getIndex().getType().getShape().back();
  const Term winners = probe(builder, op, op.getTable(), op);
  const Term ids(builder, idsAt(builder, op, winners, builder.getI64IntegerAttr(none)));
  const Term isEmpty(builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, winners,
                                                    winners.like(static_cast<double>(none))));
  pullback.replace(op.getTable(),
                   PutAlongOp::create(builder, op.getTable().getType(), CombinerKind::Sum,
                                      pullback.cotangentOrZeros(op.getTable()),
                                      select(isEmpty, ids.like(-1), ids), pullback.cotangentOf(op),
                                      0, /*wrap=*/false, builder.getI64IntegerAttr(-1)));
}

void pullBackBag(EmbeddingBagOp op, Pullback &pullback) {
  if (op.getPooling() == PoolingKind::Max)
    return pullBackMax(op, pullback);
  Value table = op.getTable(), cotangent = pullback.cotangentOf(op);
  if (pullback.wants(table))
    pullback.replace(table,
                     EmbeddingBagAddOp::create(pullback.builder, table.getType(), op.getPooling(),
                                               pullback.cotangentOrZeros(table), op.getIndex(),
                                               cotangent, op.getLengths(), op.getOffsets(),
                                               op.getWeights(), op.getIgnoreAttr()));
  pullBackWeights(op, table, cotangent, pullback);
}

void pullBackBagAdd(EmbeddingBagAddOp op, Pullback &pullback) {
  Value cotangent = pullback.cotangentOf(op);
  pullback.add(op.getTable(), cotangent);
  pullback.add(op.getAddends(),
               EmbeddingBagOp::create(pullback.builder, op.getAddends().getType(), op.getPooling(),
                                      cotangent, op.getIndex(), op.getLengths(), op.getOffsets(),
                                      op.getWeights(), op.getIgnoreAttr()));
  pullBackWeights(op, cotangent, op.getAddends(), pullback);
}

} // namespace

void addBagRules(RuleTable &rules) {
  rules.add<EmbeddingBagOp>(pullBackBag);
  rules.add<EmbeddingBagAddOp>(pullBackBagAdd);
}

} // namespace shardroute::gradients
