// The derivatives of `arith` and `math`, on scalars and on tensors alike. Where a function has a
// kink, they choose as PyTorch does.

#include "Gradients/Pullback.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <numbers>

using namespace mlir;

namespace shardroute::gradients {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2;

/// Where an op is differentiated: its result's cotangent, its result, and its operands.
struct At {
  Term g, y, x, x1, x2;
};

/// A term for each operand. Null, or none, stands for zero.
using Terms = SmallVector<Value, 3>;

void applyFormula(Operation *op, Pullback &pullback, Terms (*formula)(const At &)) {
  auto term = [&](Value value) { return Term(pullback.builder, value); };
  auto operand = [&](unsigned number) {
    return term(number < op->getNumOperands() ? op->getOperand(number) : Value());
  };
  Value result = op->getResult(0);
  const Terms terms = formula(
      {term(pullback.cotangentOf(result)), term(result), operand(0), operand(1), operand(2)});
  for (auto [primal, cotangent] : llvm::zip(op->getOperands(), terms))
    pullback.add(primal, cotangent);
}

template <typename... Ops>
void add(RuleTable &rules, Terms (*formula)(const At &)) {
  auto rule = [formula](Operation *op, Pullback &pullback) { applyFormula(op, pullback, formula); };
  (rules.add<Ops>(rule), ...);
}

Term rsqrt(Term a) { return a.apply<math::RsqrtOp>(); }
Term isZero(Term a) { return equal(a, a.like(0)); }
/// Whether `a` is NaN and `b` is not.
Term isOnlyNaN(Term a, Term b) { return both(isNaN(a), equal(b, b)); }
Term gauss(Term a) { return (-(a * a)).apply<math::ExpOp>() * (2 * inv_sqrtpi); }
/// `a` times the sign of `b`, which for NaN is 0.
Term signedLike(Term a, Term b) {
  return zeroIf(either(isZero(b), isNaN(b)), select(less(b, b.like(0)), -a, a));
}

/// Of two operands that tie, each gets half.
Terms toWinner(const At &at, Term firstLoses, Term secondLoses) {
  const Term share = select(equal(at.x, at.x1), at.g * 0.5, at.g);
  return {zeroIf(firstLoses, share), zeroIf(secondLoses, share)};
}

void addArithRules(RuleTable &rules) {
  using namespace arith;
  add<AddFOp>(rules, [](const At &at) -> Terms { return {at.g, at.g}; });
  add<SubFOp>(rules, [](const At &at) -> Terms { return {at.g, -at.g}; });
  add<NegFOp>(rules, [](const At &at) -> Terms { return {-at.g}; });
  add<MulFOp>(rules, [](const At &at) -> Terms { return {at.g * at.x1, at.g * at.x}; });
  add<DivFOp>(rules, [](const At &at) -> Terms {
    const Term quotient = at.g / at.x1;
    return {quotient, -(quotient * at.y)};
  });
  add<RemFOp>(rules, [](const At &at) -> Terms {
    return {at.g, -(at.g * (at.x / at.x1).apply<math::TruncOp>())};
  });
  add<ExtFOp, TruncFOp>(rules, [](const At &at) -> Terms { return {at.g.as(at.x.elementType())}; });
  add<SelectOp>(rules, [](const At &at) -> Terms {
    return {Value(), zeroUnless(at.x, at.g), zeroIf(at.x, at.g)};
  });
  add<MaximumFOp>(rules,
                  [](const At &at) { return toWinner(at, less(at.x, at.x1), less(at.x1, at.x)); });
  add<MinimumFOp>(rules,
                  [](const At &at) { return toWinner(at, less(at.x1, at.x), less(at.x, at.x1)); });
  add<MaxNumFOp>(rules, [](const At &at) {
    return toWinner(at, either(less(at.x, at.x1), isOnlyNaN(at.x, at.x1)),
                    either(less(at.x1, at.x), isNaN(at.x1)));
  });
  add<MinNumFOp>(rules, [](const At &at) {
    return toWinner(at, either(less(at.x1, at.x), isOnlyNaN(at.x, at.x1)),
                    either(less(at.x, at.x1), isNaN(at.x1)));
  });
}

void addPowerRules(RuleTable &rules) {
  using namespace math;
  add<ExpOp>(rules, [](const At &at) -> Terms { return {at.g * at.y}; });
  add<Exp2Op>(rules, [](const At &at) -> Terms { return {at.g * at.y * ln2}; });
  add<ExpM1Op>(rules, [](const At &at) -> Terms { return {at.g * (at.y + 1)}; });
  add<LogOp>(rules, [](const At &at) -> Terms { return {at.g / at.x}; });
  add<Log2Op>(rules, [](const At &at) -> Terms { return {at.g / (at.x * ln2)}; });
  add<Log10Op>(rules, [](const At &at) -> Terms { return {at.g / (at.x * ln10)}; });
  add<Log1pOp>(rules, [](const At &at) -> Terms { return {at.g / (at.x + 1)}; });
  add<SqrtOp>(rules, [](const At &at) -> Terms { return {at.g / (at.y * 2)}; });
  add<RsqrtOp>(rules, [](const At &at) -> Terms { return {at.g * at.y * at.y * at.y * -0.5}; });
  add<CbrtOp>(rules, [](const At &at) -> Terms { return {at.g / (at.y * at.y * 3)}; });
  add<PowFOp>(rules, [](const At &at) -> Terms {
    const Term isFlat = both(isZero(at.x), at.x1.compare(arith::CmpFPredicate::OGE, at.x1.like(0)));
    const Term logarithm = zeroIf(isFlat, at.x.apply<LogOp>());
    return {zeroIf(isZero(at.x1), at.g * at.x1 * at.x.apply<PowFOp>(at.x1 - 1)),
            at.g * at.y * logarithm};
  });
  add<FPowIOp>(rules, [](const At &at) -> Terms {
    const Term exponent = at.x1.convert<arith::SIToFPOp>(at.x.elementType());
    const Term power = at.x.apply<FPowIOp>(at.x1.apply<arith::SubIOp>(at.x1.like(1)));
    return {zeroIf(isZero(exponent), at.g * exponent * power)};
  });
  add<ErfOp>(rules, [](const At &at) -> Terms { return {at.g * gauss(at.x)}; });
  add<ErfcOp>(rules, [](const At &at) -> Terms { return {-(at.g * gauss(at.x))}; });
}

void addAngleRules(RuleTable &rules) {
  using namespace math;
  add<SinOp>(rules, [](const At &at) -> Terms { return {at.g * at.x.apply<CosOp>()}; });
  add<CosOp>(rules, [](const At &at) -> Terms { return {-(at.g * at.x.apply<SinOp>())}; });
  add<TanOp>(rules, [](const At &at) -> Terms { return {at.g * (at.y * at.y + 1)}; });
  add<SinhOp>(rules, [](const At &at) -> Terms { return {at.g * at.x.apply<CoshOp>()}; });
  add<CoshOp>(rules, [](const At &at) -> Terms { return {at.g * at.x.apply<SinhOp>()}; });
  add<TanhOp>(rules, [](const At &at) -> Terms { return {at.g * (1 - at.y * at.y)}; });
  add<AsinOp>(rules, [](const At &at) -> Terms { return {at.g * rsqrt(1 - at.x * at.x)}; });
  add<AcosOp>(rules, [](const At &at) -> Terms { return {-(at.g * rsqrt(1 - at.x * at.x))}; });
  add<AtanOp>(rules, [](const At &at) -> Terms { return {at.g / (at.x * at.x + 1)}; });
  add<AsinhOp>(rules, [](const At &at) -> Terms { return {at.g * rsqrt(at.x * at.x + 1)}; });
  add<AcoshOp>(rules, [](const At &at) -> Terms { return {at.g * rsqrt(at.x * at.x - 1)}; });
  add<AtanhOp>(rules, [](const At &at) -> Terms { return {at.g / (1 - at.x * at.x)}; });
  add<Atan2Op>(rules, [](const At &at) -> Terms {
    const Term square = at.x * at.x + at.x1 * at.x1, scaled = zeroIf(isZero(square), at.g / square);
    return {scaled * at.x1, -(scaled * at.x)};
  });
}

void addPiecewiseRules(RuleTable &rules) {
  using namespace math;
  add<FmaOp>(rules, [](const At &at) -> Terms { return {at.g * at.x1, at.g * at.x, at.g}; });
  add<AbsFOp>(rules, [](const At &at) -> Terms { return {signedLike(at.g, at.x)}; });
  add<CopySignOp>(rules,
                  [](const At &at) -> Terms { return {signedLike(signedLike(at.g, at.x), at.y)}; });
  add<ClampFOp>(rules, [](const At &at) -> Terms {
    const Term below = less(at.x, at.x1), above = less(at.x2, at.x);
    return {zeroIf(either(either(below, above), isNaN(at.x)), at.g), zeroUnless(below, at.g),
            zeroUnless(above, at.g)};
  });
  add<CeilOp, FloorOp, RoundOp, RoundEvenOp, TruncOp>(rules, [](const At &) { return Terms(); });
}

} // namespace

void addElementwiseRules(RuleTable &rules) {
  addArithRules(rules);
  addPowerRules(rules);
  addAngleRules(rules);
  addPiecewiseRules(rules);
}

} // namespace shardroute::gradients
