#include "LLVM/ExpandArithmetic.h"

#include "Support/Support.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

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

  Value expand(arith::FPToSIOp op) { return saturated(op, /*isSigned=*/true); }
  Value expand(arith::FPToUIOp op) { return saturated(op, /*isSigned=*/false); }
  Value expand(arith::ShLIOp op) { return shiftedOut(op); }
  Value expand(arith::ShRUIOp op) { return shiftedOut(op); }

  Value expand(arith::ShRSIOp op) {
    if (staysWithinWidth(op))
      return {};
    Value most = like(op.getRhs(), widthOf(op) - 1);
    return make<arith::ShRSIOp>(op.getLhs(), make<arith::MinUIOp>(op.getRhs(), most));
  }

  Value expand(arith::MaxNumFOp op) { return skippingNaN<arith::MaximumFOp>(op); }
  Value expand(arith::MinNumFOp op) { return skippingNaN<arith::MinimumFOp>(op); }

private:
  static unsigned widthOf(Value number) {
    Type element = getElementTypeOrSelf(number);
    return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  }

  template <typename Op>
  static bool staysWithinWidth(Op shift) {
    APInt amount;
    return matchPattern(shift.getRhs(), m_ConstantInt(&amount)) && amount.ult(widthOf(shift));
  }

  /// A shift by the width or more gives 0, in two steps. LLVM 22 would drop a `select` on a GPU,
  /// whose shifts look at only 32 bits of the amount.
  template <typename Op>
  Value shiftedOut(Op op) {
    if (staysWithinWidth(op))
      return {};
    if (widthOf(op) == 1)
      return make<arith::SelectOp>(op.getRhs(), like(op, 0), op.getLhs());
    Value amount = make<arith::MinUIOp>(op.getRhs(), like(op, widthOf(op)));
    Value half = make<arith::ShRUIOp>(amount, like(op, 1));
    return make<Op>(make<Op>(op.getLhs(), half), make<arith::SubIOp>(amount, half));
  }

  /// The nearest integer of the type, and 0 for NaN.
  template <typename Op>
  Value saturated(Op op, bool isSigned) {
    Value real = op.getIn();
    if (widthOf(real) < 32)
      real = make<arith::ExtFOp>(withElements(real.getType(), builder.getF32Type()), real);
    auto power = [&](unsigned exponent) {
      const APFloat one = APFloat::getOne(semanticsOf(real));
      return like(real, scalbn(one, static_cast<int>(exponent), APFloat::rmNearestTiesToEven));
    };
    auto where = [&](CmpFPredicate predicate, Value bound, const APInt &then, Value otherwise) {
      return make<arith::SelectOp>(make<arith::CmpFOp>(predicate, real, bound), like(op, then),
                                   otherwise);
    };
    const unsigned width = widthOf(op);
    // Every whole number but 0 is true.
    if (width == 1)
      return make<arith::CmpFOp>(CmpFPredicate::OGE, make<math::AbsFOp>(real), power(0));
    Value end = power(width - isSigned), number = make<Op>(op.getType(), real);
    if (!isSigned)
      return where(CmpFPredicate::ULT, power(0), APInt::getZero(width),
                   where(CmpFPredicate::OGE, end, APInt::getMaxValue(width), number));
    number = where(CmpFPredicate::OGE, end, APInt::getSignedMaxValue(width), number);
    number = where(CmpFPredicate::OLE, make<arith::NegFOp>(end), APInt::getSignedMinValue(width),
                   number);
    return where(CmpFPredicate::UNO, real, APInt::getZero(width), number);
  }

  /// LLVM's own may give either zero, and another in a vector than in a scalar.
  template <typename Strict, typename Op>
  Value skippingNaN(Op op) {
    auto unlessNaN = [&](Value x, Value other) {
      return make<arith::SelectOp>(make<arith::CmpFOp>(CmpFPredicate::UNO, x, x), other, x);
    };
    Value left = unlessNaN(op.getLhs(), op.getRhs()), right = unlessNaN(op.getRhs(), op.getLhs());
    return make<Strict>(left, right);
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

void dropPromises(Operation *op, bool isAsWritten) {
  using arith::FastMathFlags;
  MLIRContext *context = op->getContext();
  if (auto real = dyn_cast<arith::ArithFastMathInterface>(op); real && real.getFastMathFlagsAttr())
    op->setAttr(real.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(
                    context, real.getFastMathFlagsAttr().getValue() &
                                 (isAsWritten ? FastMathFlags::reassoc : FastMathFlags::none)));
  // Later ones on addresses are our own, and hold.
  if (auto whole = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op);
      whole && (isAsWritten || !getElementTypeOrSelf(op->getResult(0)).isIndex()))
    op->setAttr(whole.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(context, arith::IntegerOverflowFlags::none));
  TypeSwitch<Operation *>(op).Case<arith::DivSIOp, arith::DivUIOp, arith::ShRSIOp, arith::ShRUIOp>(
      [](auto division) { division.setIsExact(false); });
}

void loadTruthsAsBytes(Operation *root) {
  root->walk([](LLVM::LoadOp load) {
    if (!load.getType().isInteger(1))
      return;
    ImplicitLocOpBuilder builder(load.getLoc(), load);
    Value byte = LLVM::LoadOp::create(builder, builder.getI8Type(), load.getAddr());
    Value zero = LLVM::ConstantOp::create(builder, builder.getI8IntegerAttr(0));
    load.replaceAllUsesWith(
        LLVM::ICmpOp::create(builder, LLVM::ICmpPredicate::ne, byte, zero).getResult());
    load.erase();
  });
}

void expandArithmetic(Operation *root) {
  root->walk([](Operation *op) {
    dropPromises(op, /*isAsWritten=*/false);
    Value replacement =
        TypeSwitch<Operation *, Value>(op)
            .Case<math::IsInfOp, math::IsNormalOp, math::ClampFOp, math::IPowIOp, math::FPowIOp,
                  arith::TruncFOp, arith::FPToSIOp, arith::FPToUIOp, arith::ShLIOp, arith::ShRUIOp,
                  arith::ShRSIOp, arith::MaxNumFOp, arith::MinNumFOp>(
                [](auto known) { return Expander(known).expand(known); })
            .Default(Value());
    if (!replacement)
      return;
    op->getResult(0).replaceAllUsesWith(replacement);
    op->erase();
  });
}

} // namespace shardroute
