// The adjoints of pooled lookups. Those of a sum and a mean are each other. Those of weights and of
// a maximum look at each entry's row, and so are written with gathers.

#include "Gradients/Pullback.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

/// Moves between tensors with a row for each bag, and those with one for each entry of the index.
class Entries {
public:
  Entries(PoolingOpInterface op, ImplicitLocOpBuilder &builder)
      : op(op), builder(builder), index(op.getIndex().getType()),
        none(builder.getI64IntegerAttr(-1)),
        positions(withInferredTypes(BagEntriesOp::create(
                                        builder, index.clone(builder.getI64Type()),
                                        index.clone(builder.getI64Type()), op.getIndex(),
                                        op.getLengths(), op.getOffsets(),
                                        op.getTable().getType().getDimSize(0), op.getIgnoreAttr()))
                      .getPositions()) {}

  /// Whether each entry counts.
  Term counts() const {
    return {builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, positions,
                                           constantOf(builder, positions.getType(), 0))};
  }

  /// Zeros for an entry that does not count.
  Term rowsOf(Value table) const {
    return {builder, build<GetItemOp>(builder, table, positions, ValueRange(), 0, none)};
  }

  Value addTo(Value table, Term rows) const {
    return IndexAddOp::create(builder, table.getType(), table, positions, rows, 0, /*wrap=*/false,
                              none);
  }

  /// Gives each entry the row of its bag.
  Term spread(Term bags) const {
    const RankedTensorType type = withRows(bags.elementType());
    if (!op.getOffsets())
      return broadcast(bags, type, 1);
    return {builder, EmbeddingBagAddOp::create(builder, type, PoolingKind::Sum,
                                               constantOf(builder, type, 0), ownNumbers(), bags,
                                               nullptr, op.getOffsets(), nullptr, nullptr)};
  }

  /// Of each bag's numbers, which are not negative.
  Term largestByBag(Term rows) const {
    if (!op.getOffsets())
      return reduceAlong<arith::MaximumFOp>(rows, 1);
    return {builder, withInferredTypes(EmbeddingBagOp::create(
                         builder, Value(rows).getType(), PoolingKind::Max, rows, ownNumbers(),
                         nullptr, op.getOffsets(), nullptr, nullptr))};
  }

  /// Counts down to 1 along each bag, in floats, since only those can be pooled.
  Term countdown() const {
    const int64_t length = index.getShape().back();
    Type element = length <= (1 << 24) ? builder.getF32Type() : builder.getF64Type();
    const Term numbers = Term(builder, ownNumbers()).convert<arith::SIToFPOp>(element);
    return static_cast<double>(length) - numbers;
  }

  Term inEachColumn(Term entries) const {
    return broadcast(entries, withRows(entries.elementType()), index.getRank());
  }
  Term sumOfColumns(Term rows) const { return reduceAlong<arith::AddFOp>(rows, index.getRank()); }

private:
  RankedTensorType withRows(Type element) const {
    Shape shape = index.getShape().vec();
    shape.push_back(op.getTable().getType().getDimSize(1));
    return RankedTensorType::get(shape, element);
  }

  Term broadcast(Term input, RankedTensorType type, int64_t dim) const {
    Value empty = tensor::EmptyOp::create(builder, type, ValueRange());
    return {builder, linalg::BroadcastOp::create(builder, input, empty, dim)->getResult(0)};
  }

  template <typename Combiner>
  Term reduceAlong(Value input, int64_t dim) const {
    Type type = RankedTensorType(
        RankedTensorType::Builder(cast<RankedTensorType>(input.getType())).dropDim(dim));
    auto body = [](OpBuilder &nested, Location loc, ValueRange scalars) {
      Value next = Combiner::create(nested, loc, scalars[0], scalars[1]);
      linalg::YieldOp::create(nested, loc, next);
    };
    return {builder,
            linalg::ReduceOp::create(builder, input, constantOf(builder, type, 0), dim, body)
                .getResult(0)};
  }

  /// An index of the same shape, with each entry's place along its last dimension.
  Value ownNumbers() const {
    Value empty = tensor::EmptyOp::create(builder, index.getShape(), builder.getI64Type());
    auto body = [&](OpBuilder &nested, Location loc, ValueRange) {
      Value number =
          arith::IndexCastOp::create(nested, loc, nested.getI64Type(),
                                     linalg::IndexOp::create(nested, loc, index.getRank() - 1));
      linalg::YieldOp::create(nested, loc, number);
    };
    return linalg::GenericOp::create(builder, empty.getType(), ValueRange(), empty,
                                     builder.getMultiDimIdentityMap(index.getRank()),
                                     SmallVector(index.getRank(), utils::IteratorType::parallel),
                                     body)
        .getResult(0);
  }

  mutable PoolingOpInterface op;
  ImplicitLocOpBuilder &builder;
  RankedTensorType index;
  IntegerAttr none;
  Value positions;
};

/// A weight stands between a row of `table` and one of `bags`, so its slope is their product.
void pullBackWeights(PoolingOpInterface op, Value table, Value bags, Pullback &pullback) {
  if (!op.getWeights() || !pullback.wants(op.getWeights()))
    return;
  const Entries entries(op, pullback.builder);
  Type element = op.getTable().getType().getElementType(), wide = summingType(element);
  const Term products =
      entries.rowsOf(table).as(wide) * entries.spread({pullback.builder, bags}).as(wide);
  pullback.add(op.getWeights(),
               zeroUnless(entries.counts(), entries.sumOfColumns(products)).as(element));
}

/// Of the entries that tie, or are NaN, the first takes all.
void pullBackMax(EmbeddingBagOp op, Pullback &pullback) {
  const Entries entries(op, pullback.builder);
  const Term largest(pullback.builder, op), cotangent(pullback.builder, pullback.cotangentOf(op));
  const Term rows = entries.rowsOf(op.getTable());
  const Term ties = both(either(equal(rows, entries.spread(largest)), isNaN(rows)),
                         entries.inEachColumn(entries.counts()));
  const Term precedence = zeroUnless(ties, entries.inEachColumn(entries.countdown()));
  const Term wins = both(ties, equal(precedence, entries.spread(entries.largestByBag(precedence))));
  pullback.replace(op.getTable(), entries.addTo(pullback.cotangentOrZeros(op.getTable()),
                                                zeroUnless(wins, entries.spread(cotangent))));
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
