// Producers write an argmax in many ways, which differ on ties and NaNs. A body that only compares
// and selects is told apart by trying it on each order of its operands. Plain reductions then find
// the elements of a line that matter, and the body itself meets those with the initial values.

#include "Partition/Rules/Winners.h"

#include "Support/Number.h"
#include "Support/Structured.h"

#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

using namespace mlir;

namespace shardroute {
namespace {

/// The loop whose counter the scalar is, in the body of the op.
std::optional<unsigned> loopCountedBy(linalg::LinalgOp op, Value scalar) {
  while (isa_and_nonnull<arith::IndexCastOp>(scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  if (auto index = scalar.getDefiningOp<linalg::IndexOp>())
    return index.getDim();
  auto element = dyn_cast<BlockArgument>(scalar);
  if (!element || !llvm::is_contained(op.getRegionInputArgs(), element))
    return std::nullopt;
  OpOperand *input = op.getMatchingOpOperand(element);
  auto maker = input->get().getDefiningOp<linalg::LinalgOp>();
  if (!maker || maker->getNumResults() != 1 || !maker.getIndexingMapsArray().back().isIdentity())
    return std::nullopt;
  const std::optional<unsigned> dim =
      loopCountedBy(maker, maker.getBlock()->getTerminator()->getOperand(0));
  auto loop =
      dim ? dyn_cast<AffineDimExpr>(op.getMatchingIndexingMap(input).getResult(*dim)) : nullptr;
  return loop ? std::optional(loop.getPosition()) : std::nullopt;
}

class Search {
public:
  explicit Search(linalg::LinalgOp op) : op(op), builder(op.getLoc(), op) {}

  bool match() {
    if (op->getNumResults() != 2 || op.getNumReductionLoops() != 1 ||
        !op.hasOnlyProjectedPermutations())
      return false;
    const SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    const SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
    loop = llvm::find(kinds, utils::IteratorType::reduction) - kinds.begin();
    extent = op.getStaticLoopRanges()[loop];
    kept = maps.back();
    if (kept != maps[maps.size() - 2] || kept.getNumResults() + 1 != kinds.size() ||
        kept.isFunctionOfDim(loop) || extent >= INT32_MAX)
      return false;
    for (BlockArgument input : op.getRegionInputArgs())
      if (!input.use_empty() && loopCountedBy(op, input) != loop && std::exchange(element, input))
        return false;
    if (!element || element.getType().isInteger(1) || element.getType().isIndex() ||
        !op.getMatchingIndexingMap(op.getMatchingOpOperand(element)).isPermutation())
      return false;
    return llvm::any_of(ArrayRef<unsigned>{0, 1}, [&](unsigned number) {
      ofValue = number;
      return classify();
    });
  }

  void rewrite() {
    Type type = element.getType();
    const bool isFloat = isa<FloatType>(type);
    Value worst = arith::getIdentityValue(extremum(), type, builder, op.getLoc());
    auto unordered = [](Inside inside, Value x) -> Value {
      return arith::CmpFOp::create(inside, arith::CmpFPredicate::UNO, x, x);
    };
    Value firstNaN;
    if (nans == NaNs::Stop)
      firstNaN = findPosition(
          false, {}, [&](Inside inside, Value x, ValueRange) { return unordered(inside, x); });
    SmallVector<Value, 2> known(firstNaN ? 1 : 0, firstNaN);
    auto counts = [&](Inside inside, Value x, ValueRange found) -> Value {
      if (nans == NaNs::Stop)
        return arith::CmpIOp::create(inside, arith::CmpIPredicate::slt, counter(inside), found[0]);
      return nans == NaNs::Skip
                 ? Value(arith::CmpFOp::create(inside, arith::CmpFPredicate::ORD, x, x))
                 : arith::ConstantIntOp::create(inside, 1, 1);
    };
    auto extremeAmong = [&](ValueRange tensors, Test test) {
      return reduce(extremum(), worst, tensors, [&](Inside inside, Value x, ValueRange found) {
        return inside.createOrFold<arith::SelectOp>(test(inside, x, found), x, worst);
      });
    };
    Value best = known.emplace_back(extremeAmong(known, counts));
    Value place =
        findPosition(lastTieWins, known, [&](Inside inside, Value x, ValueRange found) -> Value {
          if (!isFloat)
            return arith::CmpIOp::create(inside, arith::CmpIPredicate::eq, x, found.back());
          Value ties = arith::CmpFOp::create(inside, arith::CmpFPredicate::OEQ, x, found.back());
          return nans == NaNs::Win ? Value(arith::OrIOp::create(inside, ties, unordered(inside, x)))
                                   : arith::AndIOp::create(inside, ties, counts(inside, x, found));
        });
    if (isFloat && !ordersZeros && !op->getResult(ofValue).use_empty())
      best = extremeAmong(place, [&](Inside inside, Value, ValueRange found) -> Value {
        return arith::CmpIOp::create(inside, arith::CmpIPredicate::eq, counter(inside), found[0]);
      });
    ValueRange results = meet(best, place, op.getDpsInits());
    if (firstNaN) {
      const APFloat nan = APFloat::getQNaN(cast<FloatType>(type).getFloatSemantics());
      results = meet(filled(arith::ConstantOp::create(builder, builder.getFloatAttr(type, nan))),
                     firstNaN, results);
    }
    op->replaceAllUsesWith(results);
    op.erase();
  }

private:
  using Inside = ImplicitLocOpBuilder &;
  using Test = function_ref<Value(Inside, Value element, ValueRange found)>;
  /// What a NaN does: take the position, end the search without it, or nothing.
  enum class NaNs : uint8_t { None, Win, Stop, Skip };
  enum class Sort : uint8_t { Truth, Element, Position };
  struct Scalar {
    Sort sort;
    double number;
  };
  struct Outcome {
    double value;
    bool takesPosition;
  };

  static std::optional<Scalar> evaluate(Operation *step, ArrayRef<Scalar> operands) {
    if (APInt truth; matchPattern(step, m_ConstantInt(&truth)) && truth.getBitWidth() == 1)
      return Scalar{Sort::Truth, static_cast<double>(truth.getZExtValue())};
    if (operands.size() < 2 || operands.back().sort != operands.drop_back().back().sort)
      return std::nullopt;
    const Sort sort = operands.back().sort;
    const double a = operands.drop_back().back().number, b = operands.back().number;
    auto integer = [](double n) { return APInt(64, static_cast<int64_t>(n), /*isSigned=*/true); };
    auto truth = [](bool holds) { return Scalar{Sort::Truth, holds ? 1.0 : 0.0}; };
    if (auto compare = dyn_cast<arith::CmpFOp>(step))
      return truth(arith::applyCmpPredicate(compare.getPredicate(), APFloat(a), APFloat(b)));
    if (auto compare = dyn_cast<arith::CmpIOp>(step); compare && sort != Sort::Truth)
      return truth(arith::applyCmpPredicate(compare.getPredicate(), integer(a), integer(b)));
    if (isa<arith::SelectOp>(step))
      return Scalar{sort, operands[0].number != 0 ? a : b};
    if (sort == Sort::Truth && isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(step))
      return truth(isa<arith::AndIOp>(step)  ? a + b == 2
                   : isa<arith::OrIOp>(step) ? a + b > 0
                                             : a != b);
    if (sort != Sort::Truth && isa<arith::MaximumFOp, arith::MaxSIOp>(step))
      return Scalar{sort, llvm::maximum(APFloat(a), APFloat(b)).convertToDouble()};
    if (sort != Sort::Truth && isa<arith::MinimumFOp, arith::MinSIOp>(step))
      return Scalar{sort, llvm::minimum(APFloat(a), APFloat(b)).convertToDouble()};
    return std::nullopt;
  }

  /// Of one step, from the position `held` of the best element so far.
  std::optional<Outcome> tryStep(double next, double best, double held) {
    constexpr double position = 5;
    DenseMap<Value, Scalar> scalars = {
        {element, {Sort::Element, next}},
        {op.getRegionOutputArgs()[ofValue], {Sort::Element, best}},
        {op.getRegionOutputArgs()[1 - ofValue], {Sort::Position, held}}};
    auto lookUp = [&](ValueRange values) {
      SmallVector<Scalar> found;
      for (Value value : values)
        if (isCounter(value))
          found.push_back({Sort::Position, position});
        else if (scalars.contains(value))
          found.push_back(scalars.at(value));
      return found;
    };
    for (Operation &step : op.getBlock()->without_terminator()) {
      if (step.getNumResults() == 1 && isCounter(step.getResult(0)))
        continue;
      const SmallVector<Scalar> operands = lookUp(step.getOperands());
      const std::optional<Scalar> result =
          operands.size() == step.getNumOperands() ? evaluate(&step, operands) : std::nullopt;
      if (!result)
        return std::nullopt;
      scalars[step.getResult(0)] = *result;
    }
    const SmallVector<Scalar> results = lookUp(op.getBlock()->getTerminator()->getOperands());
    if (results.size() != 2 || results[ofValue].sort != Sort::Element ||
        results[1 - ofValue].sort != Sort::Position)
      return std::nullopt;
    return Outcome{results[ofValue].number, results[1 - ofValue].number == position};
  }

  bool isCounter(Value value) {
    Type type = value.getType();
    return (type.isIndex() || type.isInteger(32) || type.isInteger(64)) &&
           loopCountedBy(op, value) == loop;
  }

  bool classify() {
    // An initial position may be negative, or lie ahead. Only ties may tell.
    auto gives = [&](double next, double best, double value, bool takesPosition) {
      return llvm::all_of(ArrayRef<double>{-1, 2, 9}, [&](double held) {
        const std::optional<Outcome> outcome = tryStep(next, best, held);
        return outcome && outcome->takesPosition == takesPosition &&
               (std::isnan(value) ? std::isnan(outcome->value) : outcome->value == value);
      });
    };
    wantsLargest = gives(1, -1, 1, true);
    const double good = wantsLargest ? 1 : -1, nan = std::nan("");
    if (!gives(good, -good, good, true) || !gives(-good, good, good, false))
      return false;
    lastTieWins = tryStep(1, 1, 2)->takesPosition;
    if (tryStep(1, 1, -1)->takesPosition != lastTieWins)
      return false;
    if (!isa<FloatType>(element.getType()))
      return true;
    auto givesZero = [&](double next, double best, double wanted) {
      return std::signbit(tryStep(next, best, 2)->value) == std::signbit(wanted);
    };
    const double high = 0.0 * good, low = -high;
    ordersZeros = givesZero(high, low, high) && givesZero(low, high, high);
    if (!gives(1, nan, nan, false) || !(ordersZeros || op->getResult(ofValue).use_empty() ||
                                        (givesZero(high, low, lastTieWins ? high : low) &&
                                         givesZero(low, high, lastTieWins ? low : high))))
      return false;
    nans = gives(nan, 1, nan, true)    ? NaNs::Win
           : gives(nan, 1, nan, false) ? NaNs::Stop
           : gives(nan, 1, 1, false)   ? NaNs::Skip
                                       : NaNs::None;
    return nans != NaNs::None && gives(nan, nan, nan, nans == NaNs::Win && lastTieWins);
  }

  arith::AtomicRMWKind extremum() const {
    using Kind = arith::AtomicRMWKind;
    if (isa<FloatType>(element.getType()))
      return wantsLargest ? Kind::maximumf : Kind::minimumf;
    return wantsLargest ? Kind::maxs : Kind::mins;
  }

  Value counter(Inside inside) const {
    return arith::IndexCastOp::create(inside, inside.getI32Type(),
                                      linalg::IndexOp::create(inside, loop));
  }

  Value filled(Value scalar) {
    Value empty = emptyTensor(builder, withElements(op->getResult(0).getType(), scalar.getType()));
    return linalg::FillOp::create(builder, scalar, empty).getResult(0);
  }

  /// Over each line. `term` also gets the line's element of each of the `known` tensors.
  Value reduce(arith::AtomicRMWKind kind, Value start, ValueRange known, Test term) {
    OpOperand *input = op.getMatchingOpOperand(element);
    SmallVector<Value> inputs = {input->get()};
    llvm::append_range(inputs, known);
    SmallVector<AffineMap> maps(inputs.size() + 1, kept);
    maps.front() = op.getMatchingIndexingMap(input);
    return buildGeneric(builder, inputs, filled(start), maps, [&](Inside inside, ValueRange read) {
      return arith::getReductionOp(kind, inside, inside.getLoc(),
                                   term(inside, read[0], read.slice(1, known.size())), read.back());
    });
  }

  /// Of the first or the last element that passes. It is outside of the line if none does.
  Value findPosition(bool wantsLast, ValueRange known, Test passes) {
    Value none = arith::ConstantIntOp::create(builder, wantsLast ? -1 : extent, 32);
    return reduce(wantsLast ? arith::AtomicRMWKind::maxs : arith::AtomicRMWKind::mins, none, known,
                  [&](Inside inside, Value x, ValueRange found) -> Value {
                    return arith::SelectOp::create(inside, passes(inside, x, found),
                                                   counter(inside), none);
                  });
  }

  /// One step of the op itself, for those lines that have such an element.
  ValueRange meet(Value values, Value places, ValueRange before) {
    auto body = [&](OpBuilder &nested, Location loc, ValueRange read) {
      ImplicitLocOpBuilder inside(loc, nested);
      const ValueRange old = read.slice(2, 2);
      IRMapping mapping;
      mapping.map(element, read[0]);
      mapping.map(op.getRegionOutputArgs(), old);
      auto count = [&](Value scalar) {
        Type type = scalar.getType();
        mapping.map(scalar, type.isIndex() ? arith::IndexCastOp::create(inside, type, read[1])
                            : type.isInteger(64)
                                ? Value(arith::ExtSIOp::create(inside, type, read[1]))
                                : read[1]);
      };
      for (Value input : op.getRegionInputArgs())
        if (isCounter(input))
          count(input);
      for (Operation &step : op.getBlock()->without_terminator())
        isCounter(step.getResult(0)) ? count(step.getResult(0)) : (void)inside.clone(step, mapping);
      Value exists = arith::CmpIOp::create(inside, arith::CmpIPredicate::ult, read[1],
                                           arith::ConstantIntOp::create(inside, extent, 32));
      SmallVector<Value> results;
      for (auto [yielded, was] :
           llvm::zip_equal(op.getBlock()->getTerminator()->getOperands(), old))
        results.push_back(arith::SelectOp::create(inside, exists, mapping.lookup(yielded), was));
      linalg::YieldOp::create(inside, results);
    };
    const SmallVector<Value> inputs = {values, places, before[0], before[1]};
    const SmallVector<Value> outputs = llvm::map_to_vector(
        before.getTypes(), [&](Type type) { return emptyTensor(builder, type); });
    const unsigned dims = kept.getNumResults();
    return linalg::GenericOp::create(
               builder, before.getTypes(), inputs, outputs,
               SmallVector<AffineMap>(6, builder.getMultiDimIdentityMap(dims)),
               SmallVector(dims, utils::IteratorType::parallel), body)
        .getResults();
  }

  linalg::LinalgOp op;
  ImplicitLocOpBuilder builder;
  BlockArgument element;
  /// The map of both results.
  AffineMap kept;
  unsigned loop = 0, ofValue = 0;
  int64_t extent = 0;
  bool wantsLargest = false, lastTieWins = false, ordersZeros = false;
  NaNs nans = NaNs::None;
};

} // namespace

bool splitSearchForWinner(linalg::LinalgOp op) {
  Search search(op);
  if (!search.match())
    return false;
  search.rewrite();
  return true;
}

} // namespace shardroute
