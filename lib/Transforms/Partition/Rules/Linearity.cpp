#include "Partition/Rules/Linearity.h"

#include "Fusion/WidenSums.h"

#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

/// The reduction whose collective combines two terms exactly as this op does.
std::optional<Reduction> combinedBy(Operation *op) {
  if (op->getNumResults() != 1)
    return std::nullopt;
  if (getElementTypeOrSelf(op->getResult(0)).isInteger(1))
    return isa<arith::OrIOp>(op)    ? std::optional(Reduction::Max)
           : isa<arith::AndIOp>(op) ? std::optional(Reduction::Min)
                                    : std::nullopt;
  if (isa<arith::AddFOp, arith::AddIOp>(op))
    return Reduction::Sum;
  if (isa<arith::MaximumFOp, arith::MaxSIOp>(op))
    return Reduction::Max;
  if (isa<arith::MinimumFOp, arith::MinSIOp>(op))
    return Reduction::Min;
  return std::nullopt;
}

bool mayReassociate(Operation *op) {
  auto flagged = dyn_cast<arith::ArithFastMathInterface>(op);
  const arith::FastMathFlagsAttr flags = flagged ? flagged.getFastMathFlagsAttr() : nullptr;
  return flags && bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::reassoc);
}

bool isFilledWithNumber(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  FloatAttr scalar;
  return fill && matchPattern(fill.value(), m_Constant(&scalar)) && !scalar.getValue().isNaN();
}

} // namespace

bool isNarrowFloat(Type type) { return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type)); }

bool Linearity::fitsAmongTerms(Value value) const {
  // A constant in a sum would count once for each rank. In a maximum that does no harm.
  return holdsTerms(value) || reduction != Reduction::Sum || isConstantZero(value);
}

bool Linearity::keepsSum(Operation *op) const {
  Type element = getElementTypeOrSelf(op->getResult(0));
  if (isNarrowFloat(element) || element.isInteger(1))
    return false;
  if (isa<arith::AddFOp, arith::SubFOp, arith::AddIOp, arith::SubIOp>(op))
    return llvm::all_of(op->getOperands(), [&](Value term) { return fitsAmongTerms(term); });
  // Scaled terms may overflow where their sum would not, and an empty rank's 0 / 0 is NaN. Negated
  // ones that cancel give the other zero.
  if (isa<FloatType>(element) && !mayReassociate(op))
    return false;
  if (isa<arith::MulFOp, arith::MulIOp>(op))
    return holdsTerms(op->getOperand(0)) != holdsTerms(op->getOperand(1));
  return isa<arith::NegFOp>(op) || (isa<arith::DivFOp>(op) && !holdsTerms(op->getOperand(1)));
}

void Linearity::visit(Operation *op) {
  State worst = State::Independent;
  op->walk([&](Operation *inner) {
    for (Value operand : inner->getOperands())
      worst = std::max(worst, stateOf(operand));
  });
  if (worst == State::Independent || op->getNumResults() == 0)
    return;
  bool keeps = false;
  if (auto select = dyn_cast<arith::SelectOp>(op))
    keeps = !holdsTerms(select.getCondition()) && fitsAmongTerms(select.getTrueValue()) &&
            fitsAmongTerms(select.getFalseValue());
  else
    keeps = reduction == Reduction::Sum ? keepsSum(op) : combinedBy(op) == reduction;
  for (Value result : op->getResults())
    states[result] = keeps ? worst : State::Spoiled;
}

std::optional<Reduction> reductionOf(linalg::LinalgOp op, unsigned result) {
  if (!stepsOfSum(op, result).empty())
    return Reduction::Sum;
  BlockArgument running = op.getRegionOutputArgs()[result];
  Value next = op.getBlock()->getTerminator()->getOperand(result);
  Operation *combiner = next.getDefiningOp();
  if (!running.hasOneUse() || *running.user_begin() != combiner || !next.hasOneUse())
    return std::nullopt;
  if (isa<arith::SubIOp>(combiner) && combiner->getOperand(0) == running &&
      !running.getType().isInteger(1))
    return Reduction::Sum;
  // These skip a NaN, which wins in a collective. From a number they never give one.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(combiner) &&
      isFilledWithNumber(op.getDpsInits()[result]))
    return isa<arith::MaxNumFOp>(combiner) ? Reduction::Max : Reduction::Min;
  return combinedBy(combiner);
}

} // namespace shardroute
