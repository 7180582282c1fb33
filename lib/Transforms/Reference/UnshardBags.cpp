#include "Reference/UnshardBags.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace shardroute {
namespace {

using Predicate = arith::CmpIPredicate;

class BagLoops {
public:
  BagLoops(BagsOpInterface op, int64_t extent)
      : op(op), builder(op.getLoc(), op), index(op.getIndex().getType()), extent(extent),
        bags(countBags(op)) {}

  Value counts() {
    Value one = arith::ConstantIntOp::create(builder, 1, 64);
    return forEachEntry(filled({bags}, builder.getI64IntegerAttr(0)), [&](Value state,
                                                                          Entry entry) {
      return write(arith::AddIOp::create(builder, read(state, entry.bag), one), state, entry.bag);
    });
  }

  Value positions(Type element) {
    Value none = filled(index.getShape(), builder.getIntegerAttr(element, -1));
    return forEachEntry(none, [&](Value state, Entry entry) {
      return write(arith::IndexCastOp::create(builder, element, entry.row), state, entry.place);
    });
  }

  Value pool(PoolingOpInterface pooling, FloatType wide) {
    const RankedTensorType table = pooling.getTable().getType();
    const int64_t width = table.getDimSize(1);
    const bool isMax = pooling.getPooling() == PoolingKind::Max;
    const double identity = isMax ? -std::numeric_limits<double>::infinity() : 0;
    Value totals = filled({bags, width}, builder.getFloatAttr(wide, identity));
    totals = forEachEntry(totals, [&](Value rows, Entry entry) {
      return repeat(width, rows, [&](Value column, Value state) {
        Value term = weighted(pooling, read(pooling.getTable(), {entry.row, column}), entry, wide);
        Value total = read(state, {entry.bag, column});
        total = isMax ? Value(arith::MaximumFOp::create(builder, total, term))
                      : arith::AddFOp::create(builder, total, term);
        return write(total, state, {entry.bag, column});
      });
    });
    Value sizes = counts(), zero = arith::ConstantIntOp::create(builder, 0, 64);
    totals = repeat(bags, totals, [&](Value bag, Value rows) {
      Value size = read(sizes, bag);
      return repeat(width, rows, [&](Value column, Value state) {
        Value total = arith::SelectOp::create(
            builder, arith::CmpIOp::create(builder, Predicate::eq, size, zero),
            arith::ConstantOp::create(builder, builder.getZeroAttr(wide)),
            shareOf(pooling, read(state, {bag, column}), size));
        return write(total, state, {bag, column});
      });
    });
    return convert<arith::TruncFOp>(totals, table.getElementType());
  }

  Value add(PoolingOpInterface pooling, FloatType wide) {
    const RankedTensorType table = pooling.getTable().getType();
    Value sizes = counts(), sums = convert<arith::ExtFOp>(pooling.getTable(), wide);
    sums = forEachEntry(sums, [&](Value rows, Entry entry) {
      return repeat(table.getDimSize(1), rows, [&](Value column, Value state) {
        Value term =
            weighted(pooling, read(pooling.getUpdates(), {entry.bag, column}), entry, wide);
        Value sum = arith::AddFOp::create(builder, read(state, {entry.row, column}),
                                          shareOf(pooling, term, read(sizes, entry.bag)));
        return write(sum, state, {entry.row, column});
      });
    });
    return convert<arith::TruncFOp>(sums, table.getElementType());
  }

private:
  struct Entry {
    Value bag, row;
    /// Where it lies in the index.
    ValueRange place;
  };

  /// Each of these gives the next state from the current one.
  using Step = function_ref<Value(Value state, Entry)>;
  using Body = function_ref<Value(Value counter, Value state)>;

  Value forEachEntry(Value initial, Step step) {
    Value limit = constant(index.getShape().back());
    auto bound = [&](Value bounds, Value at) -> Value {
      return arith::MinUIOp::create(builder, readIndex(bounds, at), limit);
    };
    return repeat(bags, initial, [&](Value bag, Value before) {
      Value begin = op.getOffsets() ? bound(op.getOffsets(), bag) : constant(0), end = limit;
      if (op.getOffsets())
        end = bound(op.getOffsets(), arith::AddIOp::create(builder, bag, constant(1)));
      else if (op.getLengths())
        end = bound(op.getLengths(), bag);
      return loop(begin, end, before, [&](Value entry, Value state) {
        const std::array place = {bag, entry};
        return stepIfAsked(bag, ValueRange(place).take_back(index.getRank()), state, step);
      });
    });
  }

  Value stepIfAsked(Value bag, ValueRange place, Value state, Step step) {
    Value row = readIndex(op.getIndex(), place);
    Value asked = arith::CmpIOp::create(builder, Predicate::ult, row, constant(extent));
    if (IntegerAttr ignore = op.getIgnoreAttr())
      asked = arith::AndIOp::create(
          builder, asked,
          arith::CmpIOp::create(builder, Predicate::ne, row, constant(ignore.getInt())));
    // The callbacks' builder is `builder` itself, here and below.
    auto onAsked = [&](OpBuilder &, Location) {
      scf::YieldOp::create(builder, step(state, {bag, row, place}));
    };
    auto otherwise = [&](OpBuilder &, Location) { scf::YieldOp::create(builder, state); };
    return scf::IfOp::create(builder, asked, onAsked, otherwise).getResult(0);
  }

  Value loop(Value begin, Value end, Value initial, Body body) {
    auto yield = [&](OpBuilder &, Location, Value counter, ValueRange state) {
      scf::YieldOp::create(builder, body(counter, state.front()));
    };
    return scf::ForOp::create(builder, begin, end, constant(1), initial, yield).getResult(0);
  }

  Value repeat(int64_t count, Value initial, Body body) {
    return loop(constant(0), constant(count), initial, body);
  }

  Value weighted(PoolingOpInterface pooling, Value element, Entry entry, Type wide) {
    Value term = convert<arith::ExtFOp>(element, wide);
    if (!pooling.getWeights())
      return term;
    return arith::MulFOp::create(
        builder, term, convert<arith::ExtFOp>(read(pooling.getWeights(), entry.place), wide));
  }

  Value shareOf(PoolingOpInterface pooling, Value value, Value count) {
    if (pooling.getPooling() != PoolingKind::Mean)
      return value;
    return arith::DivFOp::create(builder, value,
                                 arith::SIToFPOp::create(builder, value.getType(), count));
  }

  template <typename Conversion>
  Value convert(Value value, Type element) {
    Type type = withElements(value.getType(), element);
    return type == value.getType() ? value : Conversion::create(builder, type, value);
  }

  Value filled(ArrayRef<int64_t> shape, TypedAttr scalar) {
    auto type = RankedTensorType::get(shape, scalar.getType());
    return arith::ConstantOp::create(builder, DenseElementsAttr::get(type, Attribute(scalar)));
  }

  Value read(Value tensor, ValueRange at) { return tensor::ExtractOp::create(builder, tensor, at); }
  Value readIndex(Value tensor, ValueRange at) {
    return arith::IndexCastOp::create(builder, builder.getIndexType(), read(tensor, at));
  }
  Value write(Value element, Value tensor, ValueRange at) {
    return tensor::InsertOp::create(builder, element, tensor, at);
  }
  Value constant(int64_t value) { return arith::ConstantIndexOp::create(builder, value); }

  BagsOpInterface op;
  ImplicitLocOpBuilder builder;
  RankedTensorType index;
  int64_t extent, bags;
};

} // namespace

SmallVector<Value> writeAsLoops(BagsOpInterface op, bool widenF32) {
  if (auto entries = dyn_cast<BagEntriesOp>(*op)) {
    BagLoops loops(op, entries.getExtent());
    return {loops.positions(getElementTypeOrSelf(entries.getPositions())), loops.counts()};
  }
  auto pooling = cast<PoolingOpInterface>(*op);
  const RankedTensorType table = pooling.getTable().getType();
  const auto wide = cast<FloatType>(summingType(table.getElementType(), widenF32));
  BagLoops loops(op, table.getDimSize(0));
  return {pooling.getUpdates() ? loops.add(pooling, wide) : loops.pool(pooling, wide)};
}

} // namespace shardroute
