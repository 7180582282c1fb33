// The adjoint of a structured op has one op for each operand, over the same loops. It
// differentiates the scalar body, and sums over the loops that the operand is broadcast along.

#include "Gradients/AdjointLoops.h"
#include "Gradients/Pullback.h"
#include "Support/Structured.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace shardroute::gradients {
namespace {

/// A result that has a cotangent.
struct Output {
  enum class Kind : uint8_t { Elementwise, Sum, Extremum };

  Kind kind;
  Value result, init;
  AffineMap map;
  /// In the body: what is yielded, or for a maximum or minimum, what competes for it.
  Value scalar;
  /// For a maximum or minimum, the share of each element that ties for it.
  Value cotangent;
  /// For that of a pool, the precedence of the element that takes it all.
  Value winner;
};

/// Whether a window slides over an input.
bool isPool(linalg::LinalgOp op) {
  SmallVector<unsigned> taps;
  op.getReductionDims(taps);
  auto slides = [&](AffineExpr position) {
    return !isa<AffineDimExpr>(position) &&
           llvm::any_of(taps, [&](unsigned tap) { return position.isFunctionOfDim(tap); });
  };
  return llvm::any_of(op.getIndexingMapsArray(),
                      [&](AffineMap map) { return llvm::any_of(map.getResults(), slides); });
}

bool isConstantFill(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  return matchPattern(fill ? fill.value() : tensor, m_Constant());
}

bool writesAllOf(Value result, AffineMap map) {
  return llvm::all_of(llvm::enumerate(map.getResults()), [&](auto position) {
    return !isa<AffineConstantExpr>(position.value()) ||
           cast<ShapedType>(result.getType()).getDimSize(position.index()) == 1;
  });
}

class StructuredAdjoint {
public:
  StructuredAdjoint(linalg::LinalgOp op, Pullback &pullback)
      : op(op), pullback(pullback), builder(pullback.builder) {}

  LogicalResult build() {
    findCarriedValues();
    for (OpOperand &init : op.getDpsInitsMutable())
      if (pullback.cotangentOf(op.getTiedOpResult(&init)) && failed(addOutput(init)))
        return failure();

    llvm::SetVector<std::pair<Value, AffineMap>> operands;
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
      if (op.payloadUsesValueFromOperand(operand) &&
          !carried.contains(op.getMatchingBlockArgument(operand)))
        operands.insert({operand->get(), op.getMatchingIndexingMap(operand)});
    for (auto [primal, map] : operands)
      if (pullback.wants(primal) && failed(pullBackTo(primal, map, /*isCaptured=*/false)))
        return failure();

    const auto toScalar = AffineMap::get(op.getNumLoops(), 0, op.getContext());
    for (Value primal : capturesOf(op))
      if (pullback.wants(primal) && failed(pullBackTo(primal, toScalar, /*isCaptured=*/true)))
        return failure();
    return success();
  }

private:
  bool reducesInto(OpOperand &init) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    return llvm::count_if(map.getResults(), llvm::IsaPred<AffineDimExpr>) < map.getNumDims();
  }

  /// Finds the values of the body that depend on earlier iterations.
  void findCarriedValues() {
    for (OpOperand &init : op.getDpsInitsMutable())
      if (reducesInto(init) && op.payloadUsesValueFromOperand(&init))
        carried.insert(op.getMatchingBlockArgument(&init));
    for (Operation &inner : op.getBlock()->without_terminator())
      inner.walk([&](Operation *nested) {
        if (llvm::any_of(nested->getOperands(), [&](Value used) { return carried.contains(used); }))
          carried.insert_range(inner.getResults());
      });
  }

  /// The only operand of the op that defines `value` which depends on earlier iterations, or null.
  OpOperand *carriedOperandOf(Value value) const {
    auto ifCarried = [&](OpOperand &operand, bool) {
      return carried.contains(operand.get()) ? &operand : nullptr;
    };
    Operation *step = value.getDefiningOp();
    return step ? llvm::find_singleton<OpOperand>(step->getOpOperands(), ifCarried) : nullptr;
  }

  /// Whether `value` is the accumulator plus terms of this iteration.
  bool addsTo(Value accumulator, Value value) const {
    while (OpOperand *operand = carriedOperandOf(value)) {
      Operation *step = operand->getOwner();
      const unsigned number = operand->getOperandNumber();
      const bool keepsIt = isa<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(step) ||
                           (isa<arith::SubFOp>(step) && number == 0) ||
                           (isa<math::FmaOp>(step) && number == 2);
      if (!keepsIt)
        return false;
      value = operand->get();
    }
    return value == accumulator;
  }

  /// If `value` is the maximum or minimum of the accumulator and another value, that other value.
  Value rivalOf(Value accumulator, Value value) const {
    OpOperand *operand = carriedOperandOf(value);
    if (!operand || operand->get() != accumulator ||
        !isa<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
            operand->getOwner()))
      return {};
    return operand->getOwner()->getOperand(1 - operand->getOperandNumber());
  }

  LogicalResult addOutput(OpOperand &init) {
    Value result = op.getTiedOpResult(&init), yielded = op.getMatchingYieldValue(&init)->get();
    Output output{Output::Kind::Elementwise,        result,  init.get(),
                  op.getMatchingIndexingMap(&init), yielded, pullback.cotangentOf(result)};
    if (!AdjointLoops::canWrite(output.map))
      return refuse(output.map);
    if (!writesAllOf(result, output.map))
      return op.emitError() << op->getName() << " writes only part of " << result.getType()
                            << ", but has a gradient rule only where it writes all of a result";
    Value accumulator =
        op.payloadUsesValueFromOperand(&init) ? op.getMatchingBlockArgument(&init) : Value();
    if (reducesInto(init) || carried.contains(yielded)) {
      if (addsTo(accumulator, yielded)) {
        output.kind = Output::Kind::Sum;
        pullback.add(output.init, output.cotangent);
      } else if (Value rival = rivalOf(accumulator, yielded)) {
        output.kind = Output::Kind::Extremum;
        output.scalar = rival;
        isPool(op) ? giveToFirst(output) : shareAmongTies(output);
      } else {
        return op.emitError() << op->getName() << " has a reduction without a gradient rule; it "
                              << "must be a sum, or one arith op for a maximum or minimum";
      }
    }
    outputs.push_back(output);
    return success();
  }

  Term ties(AdjointLoops &nest, const Output &output) {
    return equal(nest.read(output.result, output.map), {nest.builder, nest.copyOf(output.scalar)});
  }

  Term wins(AdjointLoops &nest, const Output &output) {
    if (!output.winner)
      return either(ties(nest, output), isNaN(nest.read(output.result, output.map)));
    return {nest.builder,
            arith::CmpIOp::create(nest.builder, arith::CmpIPredicate::eq, precedence(nest, output),
                                  nest.read(output.winner, output.map))};
  }

  /// Zero for a loser. As in PyTorch's pools, it is highest for the first tie, or the last NaN.
  Term precedence(AdjointLoops &nest, const Output &output) {
    AffineExpr step = builder.getAffineConstantExpr(0);
    int64_t steps = 1;
    for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges())) {
      if (output.map.isFunctionOfDim(loop))
        continue;
      step = step * extent + builder.getAffineDimExpr(loop);
      steps *= extent;
    }
    auto number = [&](AffineExpr count) {
      return Term(nest.builder, valueInBody(nest.builder, op.getNumLoops(), count))
          .convert<arith::IndexCastOp>(builder.getI64Type());
    };
    const Term element(nest.builder, nest.copyOf(output.scalar));
    const Term poisons = both(isNaN(element), isNaN(nest.read(output.result, output.map)));
    const Term early = zeroUnless(ties(nest, output), number(steps - step));
    return select(poisons, number(step + 1), early);
  }

  /// An init that is no constant comes before the window.
  void giveToFirst(Output &output) {
    const auto type = cast<ShapedType>(output.result.getType()).clone(builder.getI64Type());
    AdjointLoops nest(op);
    Value mine = precedence(nest, output);
    const Term highest(builder, std::move(nest).largest(builder, mine, output.map, type));
    const Term init(builder, output.init), result(builder, output.result);
    Term initWins(builder, arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, highest,
                                                 highest.like(0)));
    if (!isConstantFill(output.init))
      initWins = either(initWins, equal(init, result));
    output.winner = select(initWins, highest.like(-1), highest);
    pullback.add(output.init, zeroUnless(initWins, {builder, output.cotangent}));
  }

  /// As in `torch.amax`, elements that tie get equal shares, and all get NaN from a result that is
  /// NaN. A constant init is not among them.
  void shareAmongTies(Output &output) {
    Type i64 = builder.getI64Type();
    const Term result(builder, output.result), cotangent(builder, output.cotangent);
    const Term initTies = equal(result, {builder, output.init});
    AdjointLoops nest(op);
    Value one = ties(nest, output).convert<arith::ExtUIOp>(i64);
    Term count(builder, std::move(nest).sum(builder, one, output.map,
                                            cast<ShapedType>(output.result.getType()).clone(i64)));
    if (!isConstantFill(output.init))
      count = count.apply<arith::AddIOp>(initTies.convert<arith::ExtUIOp>(i64));
    Type wide = summingType(result.elementType());
    const Term even = cotangent.as(wide) / count.convert<arith::SIToFPOp>(wide);
    const Term share = select(isNaN(result), result, even.as(result.elementType()));
    output.cotangent = share;
    pullback.add(output.init, zeroUnless(either(initTies, isNaN(result)), share));
  }

  LogicalResult pullBackTo(Value primal, AffineMap map, bool isCaptured) {
    if (isCaptured && isa<TensorType>(primal.getType()))
      return op.emitError() << op->getName() << " reads " << primal.getType() << " in its body, "
                            << "but has a gradient rule only for tensors that are its operands";
    AdjointLoops nest(op);
    Value source = isCaptured ? primal : nest.read(primal, map);
    Pullback scalars(nest.builder, nest.copiedOps(), source);
    for (const Output &output : outputs) {
      Term cotangent = nest.read(output.cotangent, output.map);
      if (output.kind == Output::Kind::Extremum)
        cotangent = zeroUnless(wins(nest, output), cotangent);
      scalars.add(nest.copyOf(output.scalar), cotangent);
    }
    if (failed(scalars.run()))
      return failure();
    Value term = scalars.cotangentOf(source);
    if (!term)
      return success();
    const std::optional<WindowedInput> windowed =
        isCaptured ? std::nullopt : windowsOn(primal, map);
    if (!windowed && !AdjointLoops::canWrite(map))
      return refuse(map);

    // Reading a result is cheaper than computing it again.
    for (const Output &output : outputs)
      if (Operation *maker = output.scalar.getDefiningOp();
          output.kind == Output::Kind::Elementwise && maker && maker->getParentOp() == op)
        nest.copyOf(output.scalar).replaceAllUsesWith(nest.read(output.result, output.map));
    if (!windowed) {
      pullback.add(primal, std::move(nest).sum(builder, term, map, primal.getType()));
      return success();
    }
    Type accumulator = summingType(term.getType(), pullback.widensF32);
    pullback.add(windowed->source,
                 std::move(nest).sumOverWindows(builder, term, op, *windowed, accumulator));
    return success();
  }

  std::optional<WindowedInput> windowsOn(Value primal, AffineMap map) {
    for (OpOperand *input : op.getDpsInputOperands())
      if (input->get() == primal && op.getMatchingIndexingMap(input) == map)
        if (std::optional<WindowedInput> found = WindowedInput::of(op, *input);
            found && AdjointLoops::canWriteWindows(op, *found))
          return found;
    return std::nullopt;
  }

  LogicalResult refuse(AffineMap map) {
    return op.emitError() << op->getName() << " indexes a tensor by " << AffineMapAttr::get(map)
                          << ", but has a gradient rule only where each dimension has a loop of "
                          << "its own, a sliding window, or a constant";
  }

  linalg::LinalgOp op;
  Pullback &pullback;
  ImplicitLocOpBuilder &builder;
  DenseSet<Value> carried;
  SmallVector<Output> outputs;
};

} // namespace

void addLinalgRules(RuleTable &rules) {
  rules.add<linalg::LinalgOp>([](linalg::LinalgOp op, Pullback &pullback) {
    return StructuredAdjoint(op, pullback).build();
  });
}

} // namespace shardroute::gradients
