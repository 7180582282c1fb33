// Arithmetic on positions, written once for the host and for generated code.
#pragma once

#include "Support/Support.h"

namespace shardroute {

/// An i64 in the code that is being built. Arithmetic on constants folds.
class Number {
public:
  Number(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value_(value) {}

  mlir::Value value() const { return value_; }
  Number constant(int64_t number) const {
    return {*builder, mlir::arith::ConstantIntOp::create(*builder, number, 64)};
  }
  Number operator+(Number other) const { return apply<mlir::arith::AddIOp>(other); }
  Number operator-(Number other) const { return apply<mlir::arith::SubIOp>(other); }
  Number operator*(Number other) const { return apply<mlir::arith::MulIOp>(other); }
  Number operator/(Number other) const { return apply<mlir::arith::DivUIOp>(other); }
  Number operator%(Number other) const { return apply<mlir::arith::RemUIOp>(other); }
  Number operator^(Number other) const { return apply<mlir::arith::XOrIOp>(other); }
  Number operator+(uint64_t other) const { return *this + constant(static_cast<int64_t>(other)); }
  Number operator*(uint64_t other) const { return *this * constant(static_cast<int64_t>(other)); }
  Number operator/(uint64_t other) const { return *this / constant(static_cast<int64_t>(other)); }
  Number operator%(uint64_t other) const { return *this % constant(static_cast<int64_t>(other)); }
  Number operator>>(uint64_t bits) const {
    return apply<mlir::arith::ShRUIOp>(constant(static_cast<int64_t>(bits)));
  }
  Number atMost(Number other) const { return apply<mlir::arith::MinSIOp>(other); }
  Number atLeast(Number other) const { return apply<mlir::arith::MaxSIOp>(other); }
  /// `yes` if this, taken as unsigned, is below `limit`, and else `no`.
  Number ifBelow(Number limit, Number yes, Number no) const {
    mlir::Value below = builder->createOrFold<mlir::arith::CmpIOp>(mlir::arith::CmpIPredicate::ult,
                                                                   value_, limit.value_);
    return {*builder, builder->createOrFold<mlir::arith::SelectOp>(below, yes.value_, no.value_)};
  }

private:
  template <typename Op>
  Number apply(Number other) const {
    return {*builder, builder->createOrFold<Op>(value_, other.value_)};
  }

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value_;
};

} // namespace shardroute
