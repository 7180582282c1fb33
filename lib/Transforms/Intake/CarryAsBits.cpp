#include "Support/Number.h"

#include <mlir/Dialect/Linalg/Transforms/Transforms.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {

#define GEN_PASS_DEF_CARRYASBITSPASS
#include "shardroute/Transforms/Passes.h.inc"

namespace {

Type asCarried(Type type) {
  Type carrier = carrierOf(getElementTypeOrSelf(type));
  return carrier ? withElements(type, carrier) : type;
}

/// The first of the op's element types that is only copied, or null.
Type carriedElementOf(Operation *op) {
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (carrierOf(getElementTypeOrSelf(type)))
        return getElementTypeOrSelf(type);
  return {};
}

/// A sum has the same bits for signed and unsigned integers. This is its name here.
constexpr StringLiteral sumName = "sum";

StringRef pendingReductionIn(DictionaryAttr attributes) {
  StringRef name;
  if (attributes)
    attributes.walk([&](ShardingAttr sharding) {
      if (const std::optional<Reduction> pending = sharding.getValue().pendingReduction())
        name = toString(*pending);
    });
  return name;
}

/// What an op of the dialect does with the values of its elements. Empty if it only copies them.
StringRef arithmeticOf(Operation *op) {
  std::optional<CombinerKind> combiner;
  if (auto indexes = dyn_cast<IndexOpInterface>(op))
    combiner = indexes.getCombiner();
  else if (isa<AccumulateOp, PushOp, PlannedPushOp, PeerAddOp, NodeAddOp>(op))
    combiner = statedCombiner(op);
  if (combiner && combiner != CombinerKind::Set && combiner != CombinerKind::Replace)
    return stringifyCombinerKind(*combiner);
  if (auto reduction = op->getAttrOfType<ReductionKindAttr>("reduction"))
    return stringifyReductionKind(reduction.getValue());
  if (op->hasTrait<trait::AlongDim>())
    return isa<CumsumOp>(op) ? StringRef(sumName) : "order";
  return pendingReductionIn(op->getAttrDictionary());
}

LogicalResult verifyArithmetic(StringRef arithmetic, Type element, EmitError emitError) {
  if (arithmetic.empty() || (arithmetic == sumName && element.isUnsignedInteger()))
    return success();
  return emitError() << "takes the " << arithmetic << " of " << element
                     << ", but needs signless integers, f16, bf16, f32 or f64";
}

bool isFloat8Widening(Operation *op) {
  return isa<arith::ExtFOp>(op) && carrierOf(getElementTypeOrSelf(op->getOperand(0)));
}

bool onlyCopies(Operation *op, Type element) {
  // A halo's filler is one word.
  if (elementBytes(element) > 8 && isa<HaloOp, linalg::LinalgOp>(op))
    return isa<linalg::BroadcastOp, linalg::CopyOp, linalg::FillOp, linalg::TransposeOp>(op);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<DenseElementsAttr, FloatAttr, IntegerAttr>(constant.getValue());
  if (auto halo = dyn_cast<HaloOp>(op))
    return isa<FloatAttr, IntegerAttr>(halo.getFill());
  return isa<ShardDialect, tensor::TensorDialect, scf::SCFDialect, func::FuncDialect>(
             op->getDialect()) ||
         isa<linalg::LinalgOp, linalg::YieldOp, arith::SelectOp, arith::BitcastOp>(op) ||
         isFloat8Widening(op);
}

LogicalResult verifyOp(Operation *op) {
  Type element = carriedElementOf(op);
  if (!element)
    return success();
  if (!onlyCopies(op, element))
    return op->emitError() << op->getName() << " is not supported on " << element
                           << ", whose bits can only be copied";
  if (!isa<ShardDialect>(op->getDialect()))
    return success();
  return verifyArithmetic(arithmeticOf(op), element, [&] { return op->emitOpError(); });
}

LogicalResult declare(func::FuncOp function) {
  bool isValid = true;
  auto declareOne = [&](const char *role, unsigned number, Type type, NamedAttrList &attributes) {
    Type element = getElementTypeOrSelf(type);
    if (!isValid || !carrierOf(element) || attributes.get(attr::elementType))
      return;
    auto emitError = [&] { return function.emitError() << role << number << " "; };
    if (element == carrierOf(element))
      emitError() << "has " << element << ", but the widest integers are i64";
    isValid =
        element != carrierOf(element) &&
        succeeded(verifyArithmetic(pendingReductionIn(attributes.getDictionary(type.getContext())),
                                   element, emitError));
    attributes.set(attr::elementType, TypeAttr::get(element));
  };
  editArgumentAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
    declareOne("argument ", number, function.getArgumentTypes()[number], attributes);
  });
  editResultAttributes(function, [&](unsigned number, NamedAttrList &attributes) {
    declareOne("result ", number, function.getResultTypes()[number], attributes);
  });
  return success(isValid);
}

/// Both formats are an f16 with fewer bits, and the one with four in its exponent has another bias.
Value widenFloat8(ImplicitLocOpBuilder &builder, Value scalar, Type wanted) {
  auto bits = [&](int64_t number) { return arith::ConstantIntOp::create(builder, number, 16); };
  auto real = [&](float number) {
    return arith::ConstantOp::create(builder, builder.getF32FloatAttr(number));
  };
  auto fromHalf = [&](Value half) -> Value {
    Value narrow = arith::BitcastOp::create(builder, builder.getF16Type(), half);
    return arith::ExtFOp::create(builder, builder.getF32Type(), narrow);
  };
  Value byte =
      arith::ExtUIOp::create(builder, builder.getI16Type(),
                             arith::BitcastOp::create(builder, builder.getI8Type(), scalar));
  Value high = arith::ShLIOp::create(builder, byte, bits(8)), value;
  if (isa<Float8E5M2Type>(scalar.getType())) {
    value = fromHalf(high);
  } else {
    Value magnitude = arith::AndIOp::create(builder, byte, bits(0x7f));
    Value half =
        arith::OrIOp::create(builder, arith::AndIOp::create(builder, high, bits(INT16_MIN)),
                             arith::ShLIOp::create(builder, magnitude, bits(7)));
    value = arith::SelectOp::create(
        builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, magnitude, bits(0x7f)),
        real(std::numeric_limits<float>::quiet_NaN()),
        arith::MulFOp::create(builder, fromHalf(half), real(256)));
  }
  if (wanted.isF32())
    return value;
  return wanted.isF64() ? Value(arith::ExtFOp::create(builder, wanted, value))
                        : arith::TruncFOp::create(builder, wanted, value);
}

Value expandWidening(Operation *op) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value input = op->getOperand(0);
  Type wanted = getElementTypeOrSelf(op->getResult(0));
  if (!isa<TensorType>(input.getType()))
    return widenFloat8(builder, input, wanted);
  Value empty =
      tensor::EmptyOp::create(builder, tensor::getMixedSizes(builder, op->getLoc(), input), wanted);
  return buildGeneric(builder, input, empty, {},
                      [&](ImplicitLocOpBuilder &inside, ValueRange elements) {
                        return widenFloat8(inside, elements[0], wanted);
                      });
}

void expandConversions(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  // A named op's body is not printed, and would be made anew for the integers.
  function.walk([&](linalg::LinalgOp op) {
    rewriter.setInsertionPoint(op);
    if (!isa<linalg::GenericOp, linalg::ReduceOp>(*op) &&
        llvm::any_of(llvm::make_pointer_range(*op.getBlock()), isFloat8Widening))
      (void)linalg::generalizeNamedOp(rewriter, op);
  });
  function.walk([&](Operation *op) {
    if (isFloat8Widening(op))
      replaceWithValue(op, expandWidening(op));
  });
}

TypedAttr asCarried(TypedAttr constant) {
  Type type = asCarried(constant.getType());
  if (type == constant.getType())
    return constant;
  if (auto elements = dyn_cast<DenseElementsAttr>(constant))
    return DenseElementsAttr::getFromRawBuffer(cast<ShapedType>(type), elements.getRawData());
  return IntegerAttr::get(type, APInt(type.getIntOrFloatBitWidth(), bitsOf(constant)));
}

void retype(func::FuncOp function) {
  function.walk([](Block *block) {
    for (Value argument : block->getArguments())
      argument.setType(asCarried(argument.getType()));
  });
  function.walk([](Operation *op) {
    for (Value result : op->getResults())
      result.setType(asCarried(result.getType()));
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      constant.setValueAttr(asCarried(constant.getValue()));
    else if (auto halo = dyn_cast<HaloOp>(op))
      halo.setFillAttr(asCarried(halo.getFill()));
  });
  updateFunctionType(function);
  function.walk([](tensor::BitcastOp op) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Type type = withElements(op.getSource().getType(), getElementTypeOrSelf(op.getType()));
    replaceWithValue(op, builder.createOrFold<arith::BitcastOp>(type, op.getSource()));
  });
}

struct CarryAsBitsPass : impl::CarryAsBitsPassBase<CarryAsBitsPass> {
  void runOnOperation() override {
    if (failed(forEachFunction(getOperation(), [](func::FuncOp function) {
          auto check = [](Operation *op) -> WalkResult { return verifyOp(op); };
          if (failed(declare(function)) ||
              function.getBody().walk<WalkOrder::PreOrder>(check).wasInterrupted())
            return failure();
          expandConversions(function);
          retype(function);
          return success();
        })))
      signalPassFailure();
  }
};

} // namespace
} // namespace shardroute
