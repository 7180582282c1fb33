// Arithmetic on positions, written once for the host and for generated code.
#pragma once

#include "Support/Support.h"

#include <mlir/Dialect/Utils/StaticValueUtils.h>

namespace shardroute {

/// An i64 in the code that is being built. Arithmetic on constants folds.
class Number {
public:
  Number(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value_(value) {}

  /// From an integer or an index, of which a constant is made here.
  static Number of(mlir::ImplicitLocOpBuilder &builder, mlir::OpFoldResult number) {
    auto value = llvm::dyn_cast<mlir::Value>(number);
    mlir::Type i64 = builder.getI64Type();
    if (!value)
      return {builder,
              mlir::arith::ConstantIntOp::create(builder, *mlir::getConstantIntValue(number), 64)};
    if (value.getType().isIndex())
      return {builder, builder.createOrFold<mlir::arith::IndexCastOp>(i64, value)};
    return {builder,
            value.getType() == i64 ? value : mlir::arith::ExtSIOp::create(builder, i64, value)};
  }
  /// The counter of a loop of the `linalg` op whose body is being built.
  static Number ofLoop(mlir::ImplicitLocOpBuilder &builder, int64_t loop) {
    return of(builder, mlir::linalg::IndexOp::create(builder, loop).getResult());
  }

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

/// An index, and how it is read.
struct Positions {
  mlir::Value index;
  bool wrap;
  mlir::IntegerAttr ignore;
};

/// The part of a dimension that holds a row.
struct Place {
  /// The rows of all parts before it, its own rows, and the row's place among those.
  Number start, extent, row;
};

/// Gives an element of a result, from those of the inputs and then the output's own.
using ElementRule = llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &, mlir::ValueRange)>;

/// A `linalg.generic`, which reduces over the loops that its output lacks. Without `maps`, all
/// tensors have one shape.
inline mlir::Value buildGeneric(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange inputs,
                                mlir::Value output, llvm::SmallVector<mlir::AffineMap> maps,
                                ElementRule rule) {
  using namespace mlir;
  if (maps.empty())
    maps.assign(inputs.size() + 1,
                builder.getMultiDimIdentityMap(cast<ShapedType>(output.getType()).getRank()));
  SmallVector<utils::IteratorType> loops;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    loops.push_back(maps.back().isFunctionOfDim(loop) ? utils::IteratorType::parallel
                                                      : utils::IteratorType::reduction);
  auto body = [&](OpBuilder &nested, Location loc, ValueRange elements) {
    ImplicitLocOpBuilder inside(loc, nested);
    linalg::YieldOp::create(inside, rule(inside, elements));
  };
  return linalg::GenericOp::create(builder, output.getType(), inputs, output, maps, loops, body)
      .getResult(0);
}

} // namespace shardroute
