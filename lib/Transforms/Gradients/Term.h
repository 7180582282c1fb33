// Float values with operators, so that a derivative reads as its formula.
#pragma once

#include "Support/Support.h"

namespace shardroute::gradients {

/// Whether the value is a float, or a tensor of floats.
bool holdsFloats(mlir::Value value);

/// A scalar of that type, or a tensor filled with it.
mlir::Value constantOf(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, double number);

/// A scalar or a tensor. Each operator builds an elementwise op.
class Term {
public:
  Term(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), value(value) {}

  operator mlir::Value() const { return value; }
  mlir::Type elementType() const;

  /// The result of an op on this term and the others.
  template <typename Op, typename... Others>
  Term apply(Others... others) const {
    return {*builder, Op::create(*builder, value, mlir::Value(others)...)};
  }
  /// The result of a cast to these elements.
  template <typename Op>
  Term convert(mlir::Type element) const {
    return {*builder, Op::create(*builder, withElements(value.getType(), element), value)};
  }
  /// These floats, widened or narrowed if need be.
  Term as(mlir::Type element) const;
  /// A number of this term's type.
  Term like(double number) const {
    return {*builder, constantOf(*builder, value.getType(), number)};
  }
  Term compare(mlir::arith::CmpFPredicate predicate, Term other) const {
    return {*builder, mlir::arith::CmpFOp::create(*builder, predicate, value, other)};
  }

private:
  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

inline Term operator-(Term a) { return a.apply<mlir::arith::NegFOp>(); }
inline Term operator+(Term a, Term b) { return a.apply<mlir::arith::AddFOp>(b); }
inline Term operator-(Term a, Term b) { return a.apply<mlir::arith::SubFOp>(b); }
inline Term operator*(Term a, Term b) { return a.apply<mlir::arith::MulFOp>(b); }
inline Term operator/(Term a, Term b) { return a.apply<mlir::arith::DivFOp>(b); }
inline Term operator+(Term a, double b) { return a + a.like(b); }
inline Term operator-(Term a, double b) { return a - a.like(b); }
inline Term operator-(double a, Term b) { return b.like(a) - b; }
inline Term operator*(Term a, double b) { return a * a.like(b); }

inline Term equal(Term a, Term b) { return a.compare(mlir::arith::CmpFPredicate::OEQ, b); }
inline Term less(Term a, Term b) { return a.compare(mlir::arith::CmpFPredicate::OLT, b); }
inline Term isNaN(Term a) { return a.compare(mlir::arith::CmpFPredicate::UNO, a); }
inline Term either(Term a, Term b) { return a.apply<mlir::arith::OrIOp>(b); }
inline Term both(Term a, Term b) { return a.apply<mlir::arith::AndIOp>(b); }
inline Term select(Term condition, Term a, Term b) {
  return condition.apply<mlir::arith::SelectOp>(a, b);
}
// Multiplying by a mask would keep a NaN.
inline Term zeroUnless(Term condition, Term a) { return select(condition, a, a.like(0)); }
inline Term zeroIf(Term condition, Term a) { return select(condition, a.like(0), a); }

} // namespace shardroute::gradients
