#include "ExpandArithmetic.h"

#include "Support.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace shardroute {
namespace {

using arith::CmpFPredicate;
using arith::CmpIPredicate;

/// Gives the value that takes an op's place, or null if the op may stay. But for powers, operands
/// may be vectors.
class Expander {
public:
  explicit Expander(Operation *op) : builder(op->getLoc(), op) {}

  Value expand(math::IsInfOp op) {
    Value x = op.getOperand();
    return make<arith::CmpFOp>(CmpFPredicate::OEQ, make<math::AbsFOp>(x), infinityLike(x));
  }

  Value expand(math::IsNormalOp op) {
    Value size = make<math::AbsFOp>(op.getOperand());
    Value least = like(size, APFloat::getSmallestNormalized(semanticsOf(size)));
    Value isFinite = make<arith::CmpFOp>(CmpFPredicate::OLT, size, infinityLike(size));
    return make<arith::AndIOp>(make<arith::CmpFOp>(CmpFPredicate::OGE, size, least), isFinite);
  }

  Value expand(math::ClampFOp op) {
    return make<arith::MaximumFOp>(make<arith::MinimumFOp>(op.getValue(), op.getMax()),
                                   op.getMin());
  }

  /// By squaring. A negative exponent gives what division does, which is 0 unless the base is ±1.
  Value expand(math::IPowIOp op) {
    Value base = op.getLhs(), exponent = op.getRhs(), zero = like(base, 0), one = like(base, 1);
    auto index = [&](int64_t number) { return make<arith::ConstantIndexOp>(number); };
    auto step = [&](OpBuilder &inLoop, Location loc, Value, ValueRange carried) {
      OpBuilder::InsertionGuard guard(builder);
      builder.restoreInsertionPoint(inLoop.saveInsertionPoint());
      Value power = carried[0], square = carried[1], bits = carried[2];
      Value factor = make<arith::SelectOp>(isOdd(bits), square, one);
      scf::YieldOp::create(builder, loc,
                           ValueRange{make<arith::MulIOp>(power, factor),
                                      make<arith::MulIOp>(square, square),
                                      make<arith::ShRUIOp>(bits, one)});
    };
    Value first = index(0), end = index(8 * elementBytes(op.getType())), stride = index(1);
    Value power =
        scf::ForOp::create(builder, first, end, stride, ValueRange{one, base, exponent}, step)
            .getResult(0);
    Value isUnit = make<arith::CmpIOp>(CmpIPredicate::eq, make<math::AbsIOp>(base), one);
    Value isWhole = make<arith::CmpIOp>(CmpIPredicate::sge, exponent, zero);
    return make<arith::SelectOp>(make<arith::OrIOp>(isWhole, isUnit), power, zero);
  }

  /// The libraries take only an i32. The sign comes from the exponent itself, which f64 may round.
  Value expand(math::FPowIOp op) {
    if (op.getRhs().getType().isInteger(32))
      return {};
    Value base = convert(op.getLhs(), builder.getF64Type());
    Value exponent = make<arith::SIToFPOp>(base.getType(), op.getRhs());
    Value size = make<math::PowFOp>(make<math::AbsFOp>(base), exponent);
    Value withSign = make<math::CopySignOp>(size, base);
    Value power = make<arith::SelectOp>(isOdd(op.getRhs()), withSign, size);
    return convert(op.getType().isBF16() ? roundToOdd(power) : power, op.getType());
  }

  /// From f64 to bf16, LLVM would call a helper that the C runtime may not have.
  Value expand(arith::TruncFOp op) {
    if (op.getRoundingmode() == arith::RoundingMode::to_nearest_even)
      op.removeRoundingmodeAttr();
    if (!getElementTypeOrSelf(op.getIn()).isF64() || !getElementTypeOrSelf(op.getType()).isBF16())
      return {};
    return make<arith::TruncFOp>(op.getType(), roundToOdd(op.getIn()));
  }

  Value expand(arith::FPToSIOp op) { return throughWord(op); }
  Value expand(arith::FPToUIOp op) { return throughWord(op); }

private:
  /// LLVM 22 inverts a conversion to i1 on a GPU.
  template <typename Op>
  Value throughWord(Op op) {
    if (!getElementTypeOrSelf(op.getType()).isInteger(1))
      return {};
    return make<arith::TruncIOp>(
        op.getType(),
        make<Op>(withElements(op.getIn().getType(), builder.getI32Type()), op.getIn()));
  }

  /// An f32 whose last bit is set if it is inexact, so that rounding it again does no harm.
  Value roundToOdd(Value wide) {
    Value nearest = make<arith::TruncFOp>(withElements(wide.getType(), builder.getF32Type()), wide);
    Value kept = make<math::AbsFOp>(make<arith::ExtFOp>(wide.getType(), nearest));
    Value wanted = make<math::AbsFOp>(wide);
    Value bits =
        make<arith::BitcastOp>(withElements(wide.getType(), builder.getI32Type()), nearest);
    auto oneIf = [&](CmpFPredicate predicate) {
      return make<arith::ExtUIOp>(bits.getType(), make<arith::CmpFOp>(predicate, kept, wanted));
    };
    Value towardZero = make<arith::SubIOp>(bits, oneIf(CmpFPredicate::OGT));
    return make<arith::BitcastOp>(nearest.getType(),
                                  make<arith::OrIOp>(towardZero, oneIf(CmpFPredicate::ONE)));
  }

  template <typename Op, typename... Arguments>
  Value make(Arguments... arguments) {
    return Op::create(builder, arguments...);
  }

  template <typename Number>
  Value like(Value model, const Number &number) {
    return createScalarOrSplatConstant(builder, builder.getLoc(), model.getType(), number);
  }

  Value infinityLike(Value model) { return like(model, APFloat::getInf(semanticsOf(model))); }
  Value isOdd(Value number) { return convert(number, builder.getI1Type()); }
  Value convert(Value scalar, Type type) {
    return convertScalarToDtype(builder, builder.getLoc(), scalar, type, /*isUnsignedCast=*/false);
  }

  static const llvm::fltSemantics &semanticsOf(Value real) {
    return cast<FloatType>(getElementTypeOrSelf(real)).getFloatSemantics();
  }

  ImplicitLocOpBuilder builder;
};

} // namespace

void expandArithmetic(Operation *root) {
  root->walk([](Operation *op) {
    Value replacement = TypeSwitch<Operation *, Value>(op)
                            .Case<math::IsInfOp, math::IsNormalOp, math::ClampFOp, math::IPowIOp,
                                  math::FPowIOp, arith::TruncFOp, arith::FPToSIOp, arith::FPToUIOp>(
                                [](auto known) { return Expander(known).expand(known); })
                            .Default(Value());
    if (!replacement)
      return;
    op->getResult(0).replaceAllUsesWith(replacement);
    op->erase();
  });
}

} // namespace shardroute
