// A merge sort from the bottom up, in which each element finds its place by a binary search.

#include "Reference/UnshardSorts.h"

#include "Support/Number.h"

#include <bit>

using namespace mlir;

namespace shardroute {
namespace {

class SortWriter {
public:
  explicit SortWriter(ArgsortOp op)
      : builder(op.getLoc(), op), input(op.getInput()), dim(op.getDim()),
        descending(op.getDescending()), extent(input.getType().getDimSize(dim)),
        rounds(std::bit_width(static_cast<uint64_t>(extent))) {}

  Value write(RankedTensorType result) {
    Value order = writeEach(input.getType(), [&](ValueRange at) {
      return std::pair(Number::of(builder, at[dim]), Number::of(builder, at[dim]));
    });
    order = repeat(order, [&](Number width, Value merged) {
      return writeEach(input.getType(), [&](ValueRange at) { return merge(merged, at, width); });
    });
    return writeEach(result, [&](ValueRange at) {
      const Number place = Number::of(builder, at[dim]);
      return std::pair(place, Number(builder, read(order, at, place)));
    });
  }

private:
  Value asIndex(Number number) {
    return arith::IndexCastOp::create(builder, builder.getIndexType(), number.value());
  }
  Value constant(int64_t number) { return arith::ConstantIndexOp::create(builder, number); }

  SmallVector<Value> moved(ValueRange at, Number place) {
    SmallVector<Value> there = at;
    there[dim] = asIndex(place);
    return there;
  }
  Value read(Value tensor, ValueRange at, Number place) {
    return tensor::ExtractOp::create(builder, tensor, moved(at, place));
  }

  /// A tensor of positions, of which `entry` gives each with its place in its line.
  Value writeEach(RankedTensorType like,
                  function_ref<std::pair<Number, Number>(ValueRange at)> entry) {
    const SmallVector<Value> zeros(like.getRank(), constant(0)), ones(like.getRank(), constant(1));
    auto extents = llvm::map_to_vector(like.getShape(), [&](int64_t n) { return constant(n); });
    Value empty = tensor::EmptyOp::create(builder, like.getShape(), builder.getI64Type());
    // The callback's builder is `builder` itself, placed in the innermost loop.
    auto body = [&](OpBuilder &, Location, ValueRange at, ValueRange written) {
      const auto [place, position] = entry(at);
      return scf::ValueVector{
          tensor::InsertOp::create(builder, position.value(), written[0], moved(at, place))};
    };
    return scf::buildLoopNest(builder, builder.getLoc(), zeros, extents, ones, empty, body)
        .results[0];
  }

  /// For 1, 2, 4 and so on, up to the extent.
  Value repeat(Value start, function_ref<Value(Number power, Value state)> step) {
    auto body = [&](OpBuilder &, Location, Value round, ValueRange state) {
      const Number exponent = Number::of(builder, round);
      const Number power(
          builder, arith::ShLIOp::create(builder, exponent.constant(1).value(), exponent.value()));
      scf::YieldOp::create(builder, step(power, state[0]));
    };
    Value first = constant(0), end = constant(rounds), one = constant(1);
    return scf::ForOp::create(builder, builder.getLoc(), first, end, one, start, body).getResult(0);
  }

  Value isBelow(Value a, Value b) {
    if (auto integer = dyn_cast<IntegerType>(a.getType()))
      return arith::CmpIOp::create(
          builder, integer.getWidth() == 1 ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
          a, b);
    Value isNumber = arith::CmpFOp::create(builder, arith::CmpFPredicate::ORD, a, a);
    return arith::AndIOp::create(builder, isNumber,
                                 arith::CmpFOp::create(builder, arith::CmpFPredicate::ULT, a, b));
  }

  /// `yes` if the element at one position comes before that at another, and else `no`.
  Number ifBefore(ValueRange at, Number one, Number other, Number yes, Number no) {
    Value a = read(input, at, one), b = read(input, at, other);
    if (descending)
      std::swap(a, b);
    Value ifEqual = one.ifBelow(other, yes, no).value();
    Value unlessBelow = arith::SelectOp::create(builder, isBelow(b, a), no.value(), ifEqual);
    return {builder, arith::SelectOp::create(builder, isBelow(a, b), yes.value(), unlessBelow)};
  }

  /// Where an element goes when its sorted run of `width` is merged with the neighbouring one.
  std::pair<Number, Number> merge(Value order, ValueRange at, Number width) {
    const Number place = Number::of(builder, at[dim]), position(builder, read(order, at, place));
    const Number one = place.constant(1), end = place.constant(extent);
    const Number run = place / width * width, other = run ^ width;
    const Number others = (end - other).atMost(width).atLeast(place.constant(0));
    const Number largest = place.constant(int64_t{1} << rounds >> 1);
    Value before = repeat(place.constant(0).value(), [&](Number power, Value state) {
      const Number found(builder, state), tried = found + largest / power;
      const Number last(builder, read(order, at, (other + tried - one).atMost(end - one)));
      return others.ifBelow(tried, found, ifBefore(at, last, position, tried, found)).value();
    });
    return {run.atMost(other) + place - run + Number(builder, before), position};
  }

  ImplicitLocOpBuilder builder;
  TypedValue<RankedTensorType> input;
  int64_t dim;
  bool descending;
  int64_t extent, rounds;
};

} // namespace

Value writeAsLoops(ArgsortOp op) { return SortWriter(op).write(op.getType()); }

} // namespace shardroute
