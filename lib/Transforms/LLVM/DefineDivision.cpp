#include "Support/Support.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_DEFINEDIVISIONPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// The processor traps on a divisor of 0, and on the least integer over -1. Both get 1 instead.
void defineDivision(Operation *op) {
  if (!dividesIntegers(op))
    return;
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  APInt known;
  if (!divisor.getType().isIntOrIndex() ||
      (matchPattern(divisor, m_ConstantInt(&known)) && known.isStrictlyPositive()))
    return;

  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(divisor.getType()));
  Value one = arith::ConstantOp::create(builder, builder.getOneAttr(divisor.getType()));
  // Where the divisor is `value`, divides `replacement` by 1.
  auto avoid = [&](Value value, Value replacement) {
    Value matches = arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, divisor, value);
    op->setOperands({arith::SelectOp::create(builder, matches, replacement, op->getOperand(0)),
                     arith::SelectOp::create(builder, matches, one, op->getOperand(1))});
  };
  avoid(zero, zero);
  if (!isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op))
    avoid(arith::SubIOp::create(builder, zero, one),
          arith::SubIOp::create(builder, zero, dividend));
}

struct DefineDivisionPass : impl::DefineDivisionPassBase<DefineDivisionPass> {
  void runOnOperation() override { getOperation().walk(defineDivision); }
};

} // namespace
} // namespace shardroute
