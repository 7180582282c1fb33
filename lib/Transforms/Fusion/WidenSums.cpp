#include "Fusion/WidenSums.h"

#include "Partition/Rules/Linearity.h"
#include "Support/Structured.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_WIDENSUMSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

/// Computes what the steps of a sum add, in the type of its accumulator.
class TermBuilder {
public:
  TermBuilder(Operation *lastStep, Type wide) : builder(lastStep->getLoc(), lastStep), wide(wide) {
    for (Operation &op : *lastStep->getBlock()) {
      const bool isProduct = isa<arith::MulFOp>(op) && isNarrowFloat(op.getResult(0).getType());
      const bool passesOn = isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::MulFOp,
                                arith::SelectOp, arith::ExtFOp>(op);
      if (isProduct || (passesOn && llvm::any_of(op.getOperands(),
                                                 [&](Value each) { return exact.contains(each); })))
        if (op.getResult(0).getType().getIntOrFloatBitWidth() <= wide.getIntOrFloatBitWidth())
          exact.try_emplace(op.getResult(0));
    }
  }

  bool hasNarrowProducts() const { return !exact.empty(); }

  /// Replaces the steps with one `addf`.
  void rewrite(BlockArgument sum, ArrayRef<Operation *> steps) {
    Value running = sum, total;
    for (Operation *step : steps) {
      Value term = termOf(step, std::exchange(running, step->getResult(0)));
      total = total ? arith::AddFOp::create(builder, total, term) : term;
    }
    sum.setType(wide);
    running.replaceAllUsesWith(arith::AddFOp::create(builder, sum, total));
    for (Operation *step : llvm::reverse(steps))
      step->erase();
    for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(*sum.getOwner())))
      if (inner.getNumRegions() == 0 && isOpTriviallyDead(&inner))
        inner.erase();
  }

private:
  Value termOf(Operation *step, Value running) {
    if (isa<math::FmaOp>(step))
      return productOf(step);
    Value term = widened(step->getOperand(step->getOperand(0) == running));
    return isa<arith::SubFOp>(step) ? arith::NegFOp::create(builder, term) : term;
  }

  Value productOf(Operation *op) {
    Value left = widened(op->getOperand(0)), right = widened(op->getOperand(1));
    return arith::MulFOp::create(builder, left, right);
  }

  /// A product of two halves is exact in f32, where it would have been rounded, or overflowed. So
  /// the ops from there to the sum are wide too.
  Value widened(Value term) {
    if (!exact.contains(term))
      return extended(term);
    if (Value known = exact.lookup(term))
      return known;
    Operation *op = term.getDefiningOp();
    if (isa<arith::ExtFOp>(op))
      return widened(op->getOperand(0));
    auto widenFloat = [&](Value each) {
      return isa<FloatType>(each.getType()) ? widened(each) : each;
    };
    const SmallVector<Value> operands = llvm::map_to_vector(op->getOperands(), widenFloat);
    return exact[term] =
               builder.create(op->getLoc(), op->getName().getIdentifier(), operands, wide)
                   ->getResult(0);
  }

  Value extended(Value scalar) {
    return scalar.getType() == wide ? scalar : arith::ExtFOp::create(builder, wide, scalar);
  }

  ImplicitLocOpBuilder builder;
  Type wide;
  /// Products of halves and what is computed from them, each with its wide form once that is made.
  DenseMap<Value, Value> exact;
};

/// A fill stays one, so that it can still be made in any placement.
Value widened(ImplicitLocOpBuilder &builder, Value tensor, Type wide) {
  const ShapedType type = cast<ShapedType>(tensor.getType()).clone(wide);
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  if (!fill || fill.value().getType() != getElementTypeOrSelf(tensor) || !type.hasStaticShape())
    return arith::ExtFOp::create(builder, type, tensor);
  return linalg::FillOp::create(builder, builder.createOrFold<arith::ExtFOp>(wide, fill.value()),
                                emptyTensor(builder, type))
      .getResult(0);
}

/// Turns `select(c, sum + x, sum)` into `sum + select(c, x, -0.0)`, which has the same bits.
void maskTerm(BlockArgument sum) {
  if (!sum.hasNUses(2))
    return;
  auto users = sum.getUsers();
  const auto found = llvm::find_if(users, llvm::IsaPred<arith::SelectOp>);
  if (found == users.end())
    return;
  auto choice = cast<arith::SelectOp>(*found);
  const bool addsIfTrue = choice.getFalseValue() == sum;
  auto step =
      (addsIfTrue ? choice.getTrueValue() : choice.getFalseValue()).getDefiningOp<arith::AddFOp>();
  if (!step || !step->hasOneUse() || !llvm::is_contained(step->getOperands(), sum))
    return;
  ImplicitLocOpBuilder builder(choice.getLoc(), choice);
  Value term = step->getOperand(step.getLhs() == sum),
        nothing = arith::ConstantOp::create(builder, builder.getFloatAttr(sum.getType(), -0.0));
  Value masked = arith::SelectOp::create(builder, choice.getCondition(),
                                         addsIfTrue ? term : nothing, addsIfTrue ? nothing : term);
  choice.replaceAllUsesWith(arith::AddFOp::create(builder, sum, masked).getResult());
  choice.erase();
  step.erase();
}

Operation *narrowProductOf(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  auto isLikeResult = [&](Type type) { return type == tensor.getType(); };
  const bool isProduct = isa_and_nonnull<arith::MulFOp, linalg::MulOp>(op) &&
                         isa<TensorType>(tensor.getType()) &&
                         llvm::all_of(op->getOperandTypes(), isLikeResult);
  return isProduct && isNarrowFloat(tensor.getType()) ? op : nullptr;
}

/// If the input is a product of halves, and the body only widens it.
void multiplyUnrounded(linalg::LinalgOp op, OpOperand &input) {
  BlockArgument element = op.getMatchingBlockArgument(&input);
  Operation *product = narrowProductOf(input.get());
  auto widening = element.hasOneUse() ? dyn_cast<arith::ExtFOp>(*element.user_begin()) : nullptr;
  if (!product || !widening)
    return;
  ImplicitLocOpBuilder builder(product->getLoc(), op);
  const Type wide = widening.getType();
  Value left = widened(builder, product->getOperand(0), wide),
        right = widened(builder, product->getOperand(1), wide);
  input.set(arith::MulFOp::create(builder, left, right));
  element.setType(wide);
  widening.replaceAllUsesWith(element);
  widening.erase();
}

struct WidenSumsPass : impl::WidenSumsPassBase<WidenSumsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<bool> widenF32 = parseAccumulator(getOperation(), accumulator);
    if (failed(widenF32))
      return signalPassFailure();
    getOperation().walk([&](linalg::LinalgOp op) { widenSums(op, *widenF32); });
  }
};

} // namespace

SmallVector<Operation *> stepsOfSum(linalg::LinalgOp op, unsigned number) {
  SmallVector<Operation *> steps;
  for (Value running = op.getRegionOutputArgs()[number]; running.hasOneUse();) {
    Operation *step = *running.user_begin();
    const unsigned place = running.use_begin()->getOperandNumber();
    if (step == op.getBlock()->getTerminator() && place == number)
      return steps;
    const bool adds = isa<arith::AddFOp>(step) || (isa<arith::SubFOp>(step) && place == 0) ||
                      (isa<math::FmaOp>(step) && place == 2);
    if (!adds || step->getBlock() != op.getBlock())
      break;
    running = steps.emplace_back(step)->getResult(0);
  }
  return {};
}

linalg::LinalgOp widenSums(linalg::LinalgOp op, bool widenF32) {
  if (op.getNumReductionLoops() == 0)
    return op;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  SmallVector<Value> inits = op.getDpsInits();
  for (unsigned number : llvm::seq(op->getNumResults())) {
    const SmallVector<Operation *> steps = stepsOfSum(op, number);
    if (steps.empty())
      continue;
    const BlockArgument sum = op.getRegionOutputArgs()[number];
    Type wide = summingType(sum.getType(), widenF32);
    if (wide != sum.getType())
      inits[number] = widened(builder, inits[number], wide);
    if (TermBuilder terms(steps.back(), wide); wide != sum.getType() || steps.size() > 1 ||
                                               !isa<arith::AddFOp>(steps.front()) ||
                                               terms.hasNarrowProducts())
      terms.rewrite(sum, steps);
  }
  if (llvm::equal(inits, op.getDpsInits()))
    return op;

  auto summing =
      linalg::GenericOp::create(builder, ValueRange(inits).getTypes(), op.getDpsInputs(), inits,
                                op.getIndexingMapsArray(), op.getIteratorTypesArray());
  summing.getRegion().takeBody(op->getRegion(0));
  for (auto [result, wide] : llvm::zip_equal(op->getResults(), summing.getResults()))
    result.replaceAllUsesWith(wide.getType() == result.getType()
                                  ? Value(wide)
                                  : arith::TruncFOp::create(builder, result.getType(), wide));
  op.erase();
  return summing;
}

void exposeSums(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0 || !op.hasPureTensorSemantics())
    return;
  llvm::for_each(op.getRegionOutputArgs(), maskTerm);
  auto isSum = [&](unsigned number) { return !stepsOfSum(op, number).empty(); };
  if (llvm::none_of(op.getDpsInputs(), narrowProductOf) ||
      llvm::none_of(llvm::seq(op->getNumResults()), isSum))
    return;
  op = widenSums(op, /*widenF32=*/false);
  if (isa<linalg::GenericOp, linalg::ReduceOp>(op))
    for (OpOperand *input : op.getDpsInputOperands())
      multiplyUnrounded(op, *input);
}

} // namespace shardroute
