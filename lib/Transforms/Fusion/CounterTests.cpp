#include "Fusion/CounterTests.h"

#include <llvm/ADT/DynamicAPInt.h>

using namespace mlir;

namespace shardroute {
namespace {

/// A coefficient for each counter, and then a constant. They wrap around, as the arithmetic does.
using Linear = SmallVector<uint64_t>;

class CounterFunctions {
public:
  explicit CounterFunctions(linalg::LinalgOp op) : extents(op.getStaticLoopRanges()) {
    for (Operation &step : *op.getBlock())
      if (std::optional<Linear> function = functionOf(&step))
        known[step.getResult(0)] = std::move(*function);
  }

  bool alwaysHolds(Value condition) const {
    auto test = condition.getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::ult || !known.contains(test.getLhs()))
      return false;
    auto exactly = [](uint64_t bits) { return llvm::DynamicAPInt(static_cast<int64_t>(bits)); };
    const Linear &function = known.at(test.getLhs());
    llvm::DynamicAPInt least = exactly(function.back()), greatest = least;
    for (auto [coefficient, extent] : llvm::zip_first(ArrayRef(function).drop_back(), extents)) {
      const llvm::DynamicAPInt reach = exactly(coefficient) * (extent - 1);
      (reach < 0 ? least : greatest) += reach;
    }
    const std::optional<int64_t> limit = getConstantIntValue(test.getRhs());
    return limit && least >= 0 && greatest < *limit;
  }

private:
  Linear onlyTerm(size_t place, uint64_t number) const {
    Linear function(extents.size() + 1, 0);
    function[place] = number;
    return function;
  }

  std::optional<Linear> lookUp(Value value) const {
    if (known.contains(value))
      return known.at(value);
    const std::optional<int64_t> number = getConstantIntValue(value);
    if (!number || !value.getType().isIndex())
      return std::nullopt;
    return onlyTerm(extents.size(), *number);
  }

  std::optional<Linear> functionOf(Operation *step) const {
    if (auto index = dyn_cast<linalg::IndexOp>(step))
      return onlyTerm(index.getDim(), 1);
    const bool multiplies = isa<arith::MulIOp>(step);
    if (!multiplies && !isa<arith::AddIOp, arith::SubIOp>(step))
      return std::nullopt;
    std::optional<Linear> left = lookUp(step->getOperand(0)), right = lookUp(step->getOperand(1));
    if (!left || !right || (multiplies && *right != onlyTerm(extents.size(), right->back())))
      return std::nullopt;
    for (auto [own, other] : llvm::zip_equal(*left, *right))
      if (multiplies)
        own *= right->back();
      else
        own += isa<arith::AddIOp>(step) ? other : -other;
    return left;
  }

  SmallVector<int64_t> extents;
  DenseMap<Value, Linear> known;
};

} // namespace

void bypassSelectsThatAlwaysHold(linalg::LinalgOp op) {
  if (!op.hasIndexSemantics())
    return;
  const CounterFunctions functions(op);
  for (arith::SelectOp select : op.getBlock()->getOps<arith::SelectOp>())
    if (functions.alwaysHolds(select.getCondition()))
      select.replaceAllUsesWith(select.getTrueValue());
}

} // namespace shardroute
