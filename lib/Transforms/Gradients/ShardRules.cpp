// The adjoints of the dialect's own ops. Each uses its op's index, so that the two share a route.

#include "Gradients/Pullback.h"
#include "Support/Number.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

/// Reads and writes other tensors at the positions of an op.
struct Alike {
  // If `op` does not wrap, it has already failed the call for a negative position.
  Term read(Value table) {
    if (op.isPerElement())
      return {builder, build<TakeAlongOp>(builder, table, op.getIndex(), op.getDim(), op.getWrap(),
                                          op.getIgnoreAttr())};
    return {builder, build<GetItemOp>(builder, table, op.getIndex(), op.getIndices().drop_front(),
                                      op.getDim(), op.getIgnoreAttr())};
  }

  Term write(CombinerKind combiner, Value table, Value updates) {
    Type type = table.getType();
    if (op.isPerElement())
      return {builder, PutAlongOp::create(builder, type, combiner, table, op.getIndex(), updates,
                                          op.getDim(), op.getWrap(), op.getIgnoreAttr())};
    if (combiner == CombinerKind::Sum && op.getIndices().size() == 1)
      return {builder, IndexAddOp::create(builder, type, table, op.getIndex(), updates, op.getDim(),
                                          op.getWrap(), op.getIgnoreAttr())};
    return {builder, IndexPutOp::create(builder, type, combiner, table, op.getIndex(),
                                        op.getIndices().drop_front(), updates, op.getDim(),
                                        op.getWrap(), op.getIgnoreAttr())};
  }

  ImplicitLocOpBuilder &builder;
  IndexOpInterface op;
};

Term compared(Term a, arith::CmpIPredicate predicate, Value b, ImplicitLocOpBuilder &builder) {
  return {builder, arith::CmpIOp::create(builder, predicate, a, b)};
}

/// Each element of the result came from one place, which takes its cotangent.
void pullBackSet(IndexOpInterface op, Term cotangent, Pullback &pullback) {
  ImplicitLocOpBuilder &builder = pullback.builder;
  Alike alike{builder, op};
  const RankedTensorType rows = op.getRowsValue().getType();
  const Span dims = op.getEntryDims();
  Type counter = builder.getIntegerType(rows.getNumElements() < INT32_MAX ? 32 : 64);
  Value empty = tensor::EmptyOp::create(builder, rows.getShape(), counter);
  Value entries =
      buildGeneric(builder, {}, empty, {}, [&](ImplicitLocOpBuilder &inside, ValueRange) {
        Number entry = Number::of(inside, inside.getIndexAttr(0));
        for (int64_t dim : llvm::seq(dims.start, dims.end()))
          entry = entry * entry.constant(rows.getDimSize(dim)) + Number::ofLoop(inside, dim);
        Value number = (entry + entry.constant(1)).value();
        return counter == number.getType() ? number
                                           : arith::TruncIOp::create(inside, counter, number);
      });
  // It is 0 or -1, and so below every entry. Made from the cotangent, it is cut as the table is.
  const Term none = isNaN(cotangent).convert<arith::ExtSIOp>(counter);
  const Term last = alike.write(CombinerKind::Max, none, entries);
  pullback.add(op.getTable(),
               zeroUnless(compared(last, arith::CmpIPredicate::eq, none, builder), cotangent));
  pullback.add(op.getUpdates(),
               zeroUnless(compared(alike.read(last), arith::CmpIPredicate::eq, entries, builder),
                          alike.read(cotangent)));
}

/// Ties share the cotangent, the table's own element among them.
void pullBackExtreme(IndexOpInterface op, Term cotangent, Pullback &pullback) {
  Alike alike{pullback.builder, op};
  const Term table(pullback.builder, op.getTable()), updates(pullback.builder, op.getUpdates()),
      result(pullback.builder, op->getResult(0));
  Type element = cotangent.elementType(), wide = summingType(element);
  const Term tableWins = either(equal(table, result), isNaN(table));
  const Term updateWins = either(equal(updates, alike.read(result)), isNaN(updates));
  const Term winners = alike.write(CombinerKind::Sum, tableWins.convert<arith::UIToFPOp>(wide),
                                   updateWins.convert<arith::UIToFPOp>(wide));
  const Term share = (cotangent.as(wide) / winners).as(element);
  pullback.add(table, zeroUnless(tableWins, share));
  pullback.add(updates, zeroUnless(updateWins, alike.read(share)));
}

void pullBackIndexOp(IndexOpInterface op, Pullback &pullback) {
  Alike alike{pullback.builder, op};
  const Term cotangent(pullback.builder, pullback.cotangentOf(op->getResult(0)));
  Value table = op.getTable();
  // Adding to the terms so far spares a pass over the whole table.
  if (!op.getUpdates())
    return pullback.replace(
        table, alike.write(CombinerKind::Sum, pullback.cotangentOrZeros(table), cotangent));
  if (op.getCombiner() == CombinerKind::Set)
    return pullBackSet(op, cotangent, pullback);
  if (op.getCombiner() != CombinerKind::Sum)
    return pullBackExtreme(op, cotangent, pullback);
  pullback.add(table, cotangent);
  pullback.add(op.getUpdates(), alike.read(cotangent));
}

void pullBackTopK(TopKOp op, Pullback &pullback) {
  Value input = op.getInput();
  pullback.replace(input, PutAlongOp::create(pullback.builder, input.getType(), CombinerKind::Sum,
                                             pullback.cotangentOrZeros(input), op.getPositions(),
                                             pullback.cotangentOf(op.getValues()), op.getDim(),
                                             /*wrap=*/false, nullptr));
}

void pullBackCumsum(CumsumOp op, Pullback &pullback) {
  pullback.add(op.getInput(),
               CumsumOp::create(pullback.builder, op.getType(), pullback.cotangentOf(op),
                                op.getDim(), !op.getReverse()));
}

/// The value does not change. Propagation moves the cotangent to where its users need it.
void pullBackRedistribute(RedistributeOp op, Pullback &pullback) {
  pullback.add(op.getInput(), pullback.cotangentOf(op));
}

} // namespace

void addShardRules(RuleTable &rules) {
  rules.add<IndexOpInterface>([](IndexOpInterface op, Pullback &pullback) -> LogicalResult {
    if (op.getCombiner() == CombinerKind::Replace)
      return op.emitOpError(
          "has the combiner replace, but has a gradient rule only for the others");
    pullBackIndexOp(op, pullback);
    return success();
  });
  rules.add<TopKOp>(pullBackTopK);
  rules.add<CumsumOp>(pullBackCumsum);
  rules.add<RedistributeOp>(pullBackRedistribute);
}

} // namespace shardroute::gradients
