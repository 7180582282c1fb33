#include "Support/Structured.h"

#include <mlir/Dialect/Affine/Utils.h>
#include <mlir/IR/Iterators.h>

using namespace mlir;

namespace shardroute {

Operation *combinerOf(linalg::LinalgOp op, unsigned number) {
  Value output = op.getRegionOutputArgs()[number];
  Operation *combiner = op.getBlock()->getTerminator()->getOperand(number).getDefiningOp();
  // Not a product of floats, which could overflow in one grouping and not in another.
  bool associates =
      isa_and_nonnull<arith::AddFOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
                      arith::MinNumFOp, arith::AddIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
                      arith::XOrIOp, arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp,
                      arith::MinUIOp>(combiner);
  return associates && combiner->hasOneUse() && output.hasOneUse() &&
                 *output.user_begin() == combiner && output.getType().isIntOrFloat()
             ? combiner
             : nullptr;
}

Value termOf(linalg::LinalgOp op, unsigned number) {
  Operation *combiner = combinerOf(op, number);
  return combiner->getOperand(combiner->getOperand(0) == op.getRegionOutputArgs()[number]);
}

TypedAttr identityOf(Operation *combiner) {
  Type type = combiner->getResult(0).getType();
  // Upstream's +0.0 would lose the sign of a sum of -0.0.
  if (isa<arith::AddFOp>(combiner))
    return FloatAttr::get(type, -0.0);
  // And its choice for maxnumf depends on flags.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(combiner))
    return FloatAttr::get(type, APFloat::getQNaN(cast<FloatType>(type).getFloatSemantics()));
  return *arith::getNeutralElement(combiner);
}

Value combineLike(OpBuilder &builder, Operation *combiner, Value left, Value right) {
  return builder
      .create(combiner->getLoc(), combiner->getName().getIdentifier(), {left, right},
              left.getType())
      ->getResult(0);
}

Value valueInBody(ImplicitLocOpBuilder &builder, size_t loops, AffineExpr expression) {
  SmallVector<Value> counters;
  for (size_t loop : llvm::seq(loops))
    counters.push_back(linalg::IndexOp::create(builder, loop));
  return affine::expandAffineExpr(builder, builder.getLoc(), expression, counters, {});
}

Value emptyTensor(ImplicitLocOpBuilder &builder, Type type) {
  return tensor::EmptyOp::create(builder, type, ValueRange());
}

void eraseDeadOps(func::FuncOp function) {
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op))
      op->erase();
  });
}

} // namespace shardroute
