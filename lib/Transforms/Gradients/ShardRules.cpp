// The adjoints of the dialect's own ops. Each uses its op's index, so that the two share a route.

#include "Gradients/Pullback.h"

using namespace mlir;

namespace shardroute::gradients {
namespace {

void pullBackGather(IndexOpInterface op, Pullback &pullback) {
  // Adding to the terms so far spares a pass over the whole table.
  Value table = op.getTable(), sum = pullback.cotangentOrZeros(table);
  pullback.replace(table, IndexAddOp::create(pullback.builder, table.getType(), sum, op.getIndex(),
                                             pullback.cotangentOf(op->getResult(0)), op.getDim(),
                                             op.getWrap(), op.getIgnoreAttr()));
}

void pullBackAdd(IndexAddOp op, Pullback &pullback) {
  Value cotangent = pullback.cotangentOf(op);
  pullback.add(op.getTable(), cotangent);
  // If `op` does not wrap, it has already failed the call for a negative position.
  pullback.add(op.getAddends(),
               GetItemOp::create(pullback.builder, op.getAddends().getType(), cotangent,
                                 op.getIndex(), op.getDim(), op.getIgnoreAttr()));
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
  rules.add<IndexSelectOp>(pullBackGather);
  rules.add<GetItemOp>(pullBackGather);
  rules.add<IndexAddOp>(pullBackAdd);
  rules.add<CumsumOp>(pullBackCumsum);
  rules.add<RedistributeOp>(pullBackRedistribute);
}

} // namespace shardroute::gradients
